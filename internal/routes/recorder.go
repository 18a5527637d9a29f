package routes

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/caddyrobots/caddy-robots/internal/snapshot"
	"github.com/caddyrobots/caddy-robots/internal/source"
	"github.com/caddyrobots/caddy-robots/robots"
)

// A recorder is a response of bounded size.
type recorder struct {
	header  http.Header
	status  int
	body    bytes.Buffer
	err     error
	reserve func() error // see [ownfile.Fetch]
	cancel  context.CancelFunc
}

func (r *recorder) Header() http.Header { return r.header }
func (r *recorder) Flush()              {}

func (r *recorder) WriteHeader(status int) {
	if r.status == 0 && status >= http.StatusOK {
		r.status = status
	}
}

func (r *recorder) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	if r.status >= http.StatusMultipleChoices {
		return len(p), nil
	}
	return r.keep(p)
}

// keep adds to the body, if there is room.
func (r *recorder) keep(p []byte) (int, error) {
	if size := r.length(); size > robots.MaxSize || r.body.Len()+len(p) > robots.MaxSize {
		r.err = source.TooLarge(size, robots.MaxSize)
	} else if r.body.Len()+len(p) > snapshot.Large {
		r.err = r.reserve()
	}
	if r.err != nil {
		r.cancel()
		return 0, r.err
	}
	return r.body.Write(p)
}

// length returns the declared length of the body, or 0.
func (r *recorder) length() int64 {
	n, _ := strconv.ParseInt(r.header.Get("Content-Length"), 10, 64)
	return n
}

// text returns the body of a successful response.
func (r *recorder) text() (string, error) {
	if r.status >= http.StatusMultipleChoices {
		return "", nil
	}
	// Half a rule may disallow more than the whole.
	if r.status == http.StatusPartialContent || int64(r.body.Len()) < r.length() {
		return "", errors.New("the answer was cut off")
	}
	switch encoding := strings.ToLower(r.header.Get("Content-Encoding")); encoding {
	case "", "identity":
		return r.body.String(), nil
	case "gzip", "x-gzip":
		unzipped, err := gzip.NewReader(bytes.NewReader(r.body.Bytes()))
		if err != nil {
			return "", err
		}
		plain := recorder{reserve: r.reserve, cancel: r.cancel}
		_, err = io.Copy(&plain, unzipped)
		return plain.body.String(), err
	default:
		return "", fmt.Errorf("the answer has the encoding %.20q, which was not asked for", encoding)
	}
}
