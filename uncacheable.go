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

func forbidCaching(header http.Header) {
	for _, name := range cacheFields {
		delete(header, name)
	}
	header["Cache-Control"] = []string{"no-store"}
}

// An uncacheable writer has the last word on caching.
type uncacheable struct {
	*caddyhttp.ResponseWriterWrapper
}

func (w uncacheable) WriteHeader(status int) {
	forbidCaching(w.Header())
	w.ResponseWriterWrapper.WriteHeader(status)
}

// makeUncacheable keeps shared caches from reusing the response to w, so that a CDN
// never serves a bot's refusal to people.
//
// Setting the header is not enough. A header directive that deletes a field is
// deferred: it wraps w, and overwrites Cache-Control as the response goes out. So
// a writer is put beneath the innermost of Caddy's wrappers. Their types are not
// exported, but each embeds one that is.
func makeUncacheable(w http.ResponseWriter) {
	forbidCaching(w.Header())
	var innermost *caddyhttp.ResponseWriterWrapper
	for {
		wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter })
		if !ok {
			break
		}
		if embedded := embeddedWrapper(w); embedded != nil {
			innermost = embedded
		}
		w = wrapper.Unwrap()
	}
	if innermost != nil {
		innermost.ResponseWriter = uncacheable{&caddyhttp.ResponseWriterWrapper{ResponseWriter: innermost.ResponseWriter}}
	}
}

func embeddedWrapper(w http.ResponseWriter) *caddyhttp.ResponseWriterWrapper {
	v := reflect.Indirect(reflect.ValueOf(w))
	if v.Kind() != reflect.Struct || v.NumField() == 0 || !v.Field(0).CanInterface() {
		return nil
	}
	embedded, _ := reflect.TypeAssert[*caddyhttp.ResponseWriterWrapper](v.Field(0))
	return embedded
}
