package source

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// UserAgent is what this module calls itself in its own requests.
const UserAgent = "caddy-robots (+https://github.com/caddyrobots/caddy-robots)"

const fetchTimeout = 30 * time.Second

// IsURL reports whether a location is a URL, and not the path of a file.
func IsURL(location string) bool {
	scheme, _, ok := strings.Cut(strings.ToLower(location), "://")
	return ok && (scheme == "http" || scheme == "https")
}

// CheckURL reports why a location that [IsURL] cannot be fetched.
func CheckURL(location string) error {
	if u, err := url.Parse(location); err != nil || u.Hostname() == "" {
		return errors.New("the URL is not valid")
	}
	return nil
}

// Redact returns a URL without the parts that may hold a secret.
func Redact(location string) string {
	u, err := url.Parse(location)
	if err != nil || !IsURL(location) {
		return location
	}
	u.User, u.RawQuery = nil, ""
	return u.String()
}

// A StatusError is an answer other than 200.
type StatusError int

func (e StatusError) Error() string { return fmt.Sprintf("the server answered %d", int(e)) }

// Get returns the body at a URL, following redirects.
func Get(ctx context.Context, url string, limit int) (string, error) {
	c, err := fetch(ctx, http.DefaultClient, stored{}, url, limit)
	return string(c.Body), err
}

// fetch returns the document at location, which is old if that is still current.
func fetch(ctx context.Context, client *http.Client, old stored, location string, limit int) (stored, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil {
		return stored{}, withoutURL(err)
	}
	req.Header.Set("User-Agent", UserAgent)
	if old.ETag != "" {
		req.Header.Set("If-None-Match", old.ETag)
	}
	if old.LastModified != "" {
		req.Header.Set("If-Modified-Since", old.LastModified)
	}
	resp, err := client.Do(req)
	if err != nil {
		return stored{}, withoutURL(err)
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode == http.StatusNotModified && old.Body != nil:
		old.Fetched = time.Now()
		return old, nil
	case resp.StatusCode != http.StatusOK:
		return stored{}, StatusError(resp.StatusCode)
	case resp.ContentLength > int64(limit):
		return stored{}, TooLarge(resp.ContentLength, limit)
	}
	body, err := ReadAll(resp.Body, limit)
	return stored{
		Version: formatVersion, URL: Redact(location), Fetched: time.Now(),
		ETag: resp.Header.Get("ETag"), LastModified: resp.Header.Get("Last-Modified"), Body: []byte(body),
	}, err
}

// withoutURL strips the URL, which may hold a token, from an error of net/http.
func withoutURL(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return urlErr.Err
	}
	return err
}
