package routes

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyrobots/caddy-robots/enforce"
	"github.com/caddyrobots/caddy-robots/internal/ownfile"
)

// A Reply is what a site has answered to one client's request for /robots.txt. It is held back,
// so that lines can be added to it.
type Reply struct {
	// Answer is what it means, after the redirects that stay in this Caddy.
	Answer ownfile.Answer

	held            recorder
	body            string
	w               http.ResponseWriter
	isSent          bool
	beforeUnchanged func()
}

// forWholeFile are the request's header fields that could get less than the plain, whole file.
var forWholeFile = []string{"Accept-Encoding", "Range", "If-Range", "If-Match", "If-None-Match", "If-Modified-Since", "If-Unmodified-Since"}

// Ask passes a request for /robots.txt on to the site, and holds back the reply. If lines are to be
// added, the request tells other directives on its way to add nothing.
//
// beforeUnchanged is called before a reply goes to w with no lines added. One that is a failure, or
// too large to hold, does so at once, and Ask then returns nil.
func (m *Map) Ask(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler, addsLines bool, beforeUnchanged func()) (*Reply, error) {
	method, header := r.Method, r.Header.Clone()
	defer func() { r.Method, r.Header = method, header }()
	r.Method = http.MethodGet
	for _, name := range forWholeFile {
		delete(r.Header, name)
	}
	r.Header.Set("Accept-Encoding", "identity")
	if addsLines {
		r.Header.Set(LoopHeader, "1")
	}
	fetch := m.newFetch(r, enforce.Site(r.Host))
	fetch.header = r.Header.Clone()

	slot := ownfile.Slot{From: m.largeSlots}
	defer slot.Release()
	fetch.reserve = func() error {
		ctx, cancel := context.WithTimeout(r.Context(), ownfile.Timeout)
		defer cancel()
		return slot.Take(ctx)
	}
	reply := &Reply{w: w, beforeUnchanged: beforeUnchanged, held: recorder{header: w.Header().Clone(), reserve: fetch.reserve, cancel: func() {}}}
	err := reply.handle(fetch.server, r, next.ServeHTTP(holder{reply}, r))
	if err != nil && !reply.isSent {
		reply.copyHeader() // for the error's response
		beforeUnchanged()
	}
	if err != nil || reply.isSent || r.Context().Err() != nil {
		return nil, err
	}
	reply.held.WriteHeader(http.StatusOK)

	// The redirects get none of this request's variables, and end with it.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer context.AfterFunc(r.Context(), cancel)()
	outcome, err := fetch.finish(ctx, &reply.held)
	reply.Answer = ownfile.Answer{Kind: ownfile.Failed, Problem: err}
	if err == nil {
		reply.Answer = outcome.Read()
	}
	// Slow clients share the snapshot's text, and do not each hold a copy.
	reply.body = reply.held.body.String()
	if reply.Answer.Rules != nil && reply.Answer.Rules.Text() == reply.body {
		reply.body = reply.Answer.Rules.Text()
	}
	reply.held.body = bytes.Buffer{}
	return reply, nil
}

// handle turns a handler's 4xx error into the response that the client would get for it. It returns
// other errors, for Caddy to log.
func (reply *Reply) handle(server *caddyhttp.Server, r *http.Request, err error) error {
	failure, ok := errors.AsType[caddyhttp.HandlerError](err)
	if !ok || reply.isSent || failure.StatusCode/100 != 4 || failure.StatusCode == http.StatusTooManyRequests {
		return err
	}
	w := holder{reply}
	defer w.WriteHeader(failure.StatusCode) // unless an error route has answered
	if server == nil || server.Errors == nil {
		return nil
	}
	sent := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request)
	r.Method, r.RequestURI, *r.URL = http.MethodGet, sent.RequestURI, *sent.URL
	nothing := caddyhttp.HandlerFunc(func(http.ResponseWriter, *http.Request) error { return nil })
	_ = server.Errors.Routes.Compile(nothing).ServeHTTP(w, server.Errors.WithError(r, failure)) // Caddy too keeps the first error's status
	return nil
}

// isFile reports whether the reply itself is a file, and no redirect to one or page in its place.
func (reply *Reply) isFile() bool {
	return reply.held.status < http.StatusMultipleChoices && reply.Answer.IsClear()
}

// ofOneBody are the response's header fields that are wrong for any other body.
var ofOneBody = []string{"Content-Length", "Content-Encoding", "Content-Range", "Last-Modified", "Content-Digest", "Repr-Digest", "Digest", "Content-Md5", "Trailer"}

// KeepHeader gives the response those of the reply's header fields that still hold when lines are
// added. It reports whether a cache may then be trusted with it: a refusal, or the end of a redirect,
// may be for this client alone.
func (reply *Reply) KeepHeader() (isCacheable bool) {
	header := reply.w.Header()
	if reply.isFile() {
		reply.copyHeader()
		for _, name := range ofOneBody {
			delete(header, name)
		}
		return true
	}
	for _, name := range []string{"Cache-Control", "Vary"} {
		if values := reply.held.header[name]; values != nil {
			header[name] = values
		}
	}
	return reply.Answer.Kind != ownfile.Refused && reply.held.status/100 != 3
}

// Send sends the reply as it is.
func (reply *Reply) Send(r *http.Request) {
	reply.copyHeader()
	if reply.Answer.Kind != ownfile.Moved {
		reply.beforeUnchanged()
	}
	if reply.held.status == http.StatusOK && reply.isFile() {
		reply.w.Header().Del("Content-Length")                                // the answer may have no body
		modified, _ := http.ParseTime(reply.held.header.Get("Last-Modified")) // zero means none
		http.ServeContent(reply.w, r, "robots.txt", modified, strings.NewReader(reply.body))
		return
	}
	reply.w.WriteHeader(reply.held.status)
	_, _ = io.WriteString(reply.w, reply.body) // the client has gone
}

func (reply *Reply) copyHeader() {
	clear(reply.w.Header())
	maps.Copy(reply.w.Header(), reply.held.header)
}

// A holder is the writer that the site's handlers get.
type holder struct{ *Reply }

func (h holder) Header() http.Header { return h.held.header }
func (h holder) Flush()              {}

func (h holder) WriteHeader(status int) {
	h.held.WriteHeader(status)
	if !h.isSent && ownfile.IsFailure(h.held.status) {
		h.sendEarly()
	}
}

func (h holder) Write(p []byte) (int, error) {
	h.WriteHeader(http.StatusOK)
	if !h.isSent {
		if n, err := h.held.keep(p); err == nil {
			return n, nil
		}
		h.sendEarly()
	}
	return h.w.Write(p)
}

func (h holder) sendEarly() {
	h.isSent = true
	h.copyHeader()
	h.beforeUnchanged()
	h.w.WriteHeader(h.held.status)
	_, _ = h.held.body.WriteTo(h.w) // the next write finds that the client has gone
}
