package site

import (
	"hash/maphash"
	"sync"

	"github.com/caddyrobots/caddy-robots/internal/cache"
)

const maxAssets = 256

// Assets remembers the paths that have answered with a style, script, font or image
// although they have no such extension. The zero value is empty, and it is safe for
// concurrent use.
type Assets struct {
	mu    sync.Mutex
	paths *cache.Cache[uint64, struct{}]
}

var assetSeed = maphash.MakeSeed()

// AssetKey names a path on a host. It is never zero.
func AssetKey(host string, path []byte) uint64 {
	return maphash.String(assetSeed, host) ^ maphash.Bytes(assetSeed, path) | 1
}

// Has reports whether a path last answered with an asset.
func (a *Assets) Has(key uint64) (ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.paths != nil {
		_, ok = a.paths.Get(key)
	}
	return ok
}

// Note records what a path has answered with.
func (a *Assets) Note(key uint64, isAsset bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.paths == nil {
		a.paths = cache.New[uint64, struct{}](maxAssets, 0)
	}
	if isAsset {
		a.paths.Set(key, struct{}{}, 0)
	} else {
		a.paths.Delete(key)
	}
}
