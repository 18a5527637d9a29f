package caddyrobots

import (
	"net/http"
	"reflect"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// cacheFields are the header fields by which a site lets a shared cache keep a
// response, whatever Cache-Control says.
var cacheFields = []string{
	"Expires", "Cdn-Cache-Control", "Cloudflare-Cdn-Cache-Control", "Surrogate-Control", "Edge-Control", "X-Accel-Expires",
}

// forbidCaching keeps shared caches from reusing a response, so that a CDN never serves a bot's
// refusal to people.
func forbidCaching(header http.Header) {
	for _, name := range cacheFields {
		delete(header, name)
	}
	header["Cache-Control"] = []string{"no-store"}
}

// A finalWriter edits a response's header as it goes out.
type finalWriter struct {
	caddyhttp.ResponseWriterWrapper
	edit func(http.Header)
}

func newFinalWriter(w http.ResponseWriter, edit func(http.Header)) *finalWriter {
	return &finalWriter{caddyhttp.ResponseWriterWrapper{ResponseWriter: w}, edit}
}

func (w *finalWriter) WriteHeader(status int) {
	w.edit(w.Header())
	w.ResponseWriterWrapper.WriteHeader(status)
}

// makeFinal edits the header of the response to w, so that no earlier directive can undo that. edit
// may be called more than once.
//
// Setting the header is not enough. A header directive that deletes a field is
// deferred: it wraps w, and sets its fields as the response goes out. So
// a writer is put beneath the innermost of Caddy's wrappers. Their types are not
// exported, but each embeds one that is.
func makeFinal(w http.ResponseWriter, edit func(http.Header)) {
	edit(w.Header())
	if innermost := innermostWrapper(w); innermost != nil {
		innermost.ResponseWriter = newFinalWriter(innermost.ResponseWriter, edit)
	}
}

// writeFinal is makeFinal for a header that is sent at once. If w is still the server's own writer,
// nothing can undo the edit. A route adds a writer of that type only where the server has none.
func (e *enforcer) writeFinal(w http.ResponseWriter, status int, edit func(http.Header)) {
	if _, isIdleWriter := w.(*caddyhttp.IdleTimeoutWriter); isIdleWriter && e.server != nil && e.server.WriteIdleTimeout > 0 {
		edit(w.Header())
	} else {
		makeFinal(w, edit)
	}
	w.WriteHeader(status)
}

func innermostWrapper(w http.ResponseWriter) *caddyhttp.ResponseWriterWrapper {
	wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter })
	if !ok {
		return nil
	}
	if inner := innermostWrapper(wrapper.Unwrap()); inner != nil {
		return inner
	}
	if final, ok := w.(*finalWriter); ok {
		return &final.ResponseWriterWrapper
	}
	v := reflect.Indirect(reflect.ValueOf(w))
	if v.Kind() != reflect.Struct || v.NumField() == 0 || !v.Field(0).CanInterface() {
		return nil
	}
	embedded, _ := reflect.TypeAssert[*caddyhttp.ResponseWriterWrapper](v.Field(0))
	return embedded
}
