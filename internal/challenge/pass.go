package challenge

import (
	"crypto/hmac"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"hash/maphash"
	"net/http"
	"strings"
	"time"
)

// A pass is a cookie whose value is its version, "1.", and then in base64: the time
// at which it expires, a random id, and a signature of both and of the site.
const (
	cookieName  = "robots_pass"
	passVersion = "1."

	expirySize, idSize, macSize = 8, 12, 16
	passSize                    = expirySize + idSize + macSize
	encodedSize                 = passSize / 3 * 4

	// maxCookies bounds the signatures that one request can make us check. There
	// may be several, since a parent domain can set a cookie of the same name.
	maxCookies = 3
)

// A PassID tells one pass from another. The zero value is no pass.
type PassID [idSize]byte

// NewPass returns a pass for a site, and its id.
func (g *Guard) NewPass(site string, secure bool, now time.Time) (*http.Cookie, PassID) {
	var pass [passSize]byte
	expires := now.Add(g.PassFor)
	binary.BigEndian.PutUint64(pass[:], uint64(expires.Unix()))
	rand.Read(pass[expirySize : expirySize+idSize])
	copy(pass[passSize-macSize:], sign(g.Keys.all()[0], site, pass))
	return &http.Cookie{
		Name: cookieName, Value: passVersion + base64.RawURLEncoding.EncodeToString(pass[:]), Path: "/",
		MaxAge: max(int(g.PassFor/time.Second), 1), Expires: expires,
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: secure,
	}, PassID(pass[expirySize:])
}

// Pass returns the id of a request's valid pass for a site, or zero. It reads the
// header itself, since net/http gives up on a request with very many cookies and
// allocates for each.
func (g *Guard) Pass(header http.Header, site string, now time.Time) PassID {
	checked := 0
	for _, cookies := range header["Cookie"] {
		for cookie := range strings.SplitSeq(cookies, ";") {
			value, ok := strings.CutPrefix(strings.TrimSpace(cookie), cookieName+"="+passVersion)
			if !ok || len(value) != encodedSize || checked == maxCookies {
				continue
			}
			checked++
			if id := g.open(value, site, now); id != (PassID{}) {
				return id
			}
		}
	}
	return PassID{}
}

func (g *Guard) open(value, site string, now time.Time) PassID {
	var pass [passSize]byte
	n, err := base64.RawURLEncoding.Decode(pass[:], []byte(value))
	if err != nil || n != passSize || int64(binary.BigEndian.Uint64(pass[:])) <= now.Unix() {
		return PassID{}
	}
	id := PassID(pass[expirySize:])
	if !g.Keys.loaded.Load() {
		return id // a person does not wait for the key, and is not asked again for lack of it
	}
	// A signature costs as much as the rest of the decision, so good ones are remembered.
	type signed struct {
		pass [passSize]byte
		site string
	}
	hash := maphash.Comparable(g.State.seed, signed{pass, site}) | 1
	known := &g.Keys.opened[hash>>1%uint64(len(g.Keys.opened))]
	if known.Load() == hash {
		return id
	}
	for _, k := range g.Keys.all() {
		if hmac.Equal(sign(k, site, pass), pass[passSize-macSize:]) {
			known.Store(hash)
			return id
		}
	}
	g.Keys.missed()
	return PassID{}
}
