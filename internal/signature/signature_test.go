package signature

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv/corpus"
)

func verifies(t *testing.T, keySet string, m *Message, now time.Time) bool {
	keys, err := ParseKeys(keySet)
	require.NoError(t, err)
	all := Parse(m.Header)
	require.Len(t, all, 1)
	base, err := all[0].Base(m, now)
	key := keys.Find(all[0].KeyID, now)
	return err == nil && key != nil && key.Verifies(&all[0], base)
}

func TestPublishedVectors(t *testing.T) {
	var vectors []struct {
		Key       json.RawMessage
		Created   int64  `json:"created_ms"`
		Signature string `json:"signature"`
		Input     string `json:"signature_input"`
		Agent     string `json:"signature_agent"`
	}
	require.NoError(t, json.Unmarshal([]byte(corpus.Read(t, "signatures.json")), &vectors))
	require.NotEmpty(t, vectors)
	for _, v := range vectors {
		m := &Message{"GET", "https", "example.com", "/path/to/resource", http.Header{"Signature": {v.Signature}, "Signature-Input": {v.Input}, "Signature-Agent": {v.Agent}}}
		keys := `{"keys":[` + string(v.Key) + `]}`
		assert.True(t, verifies(t, keys, m, time.UnixMilli(v.Created)), v.Input)
		assert.Equal(t, v.Agent != "", Parse(m.Header)[0].Agent == "https://signature-agent.test")
		m.Host = "example.org"
		assert.False(t, verifies(t, keys, m, time.UnixMilli(v.Created)), v.Input)
	}
}

const everyPart = `("@target-uri" "@method" "@scheme" "@path" "@query" "@query-param";name="q" "@request-target" "accept" "signature-agent";key="b")` +
	`;created=1000;expires=2000;keyid="short";tag="web-bot-auth"`

func TestEveryPartWithRSA(t *testing.T) {
	const base = `"@target-uri": https://a.test/a%20b?q=x+y
"@method": GET
"@scheme": https
"@path": /a%20b
"@query": ?q=x+y
"@query-param";name="q": x%20y
"@request-target": /a%20b?q=x+y
"accept": a, b
"signature-agent";key="b": "https://Bot.test:443/"
"@signature-params": ` + everyPart
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	digest := sha512.Sum512([]byte(base))
	value, err := rsa.SignPSS(rand.Reader, private, crypto.SHA512, digest[:], &rsa.PSSOptions{SaltLength: 64})
	require.NoError(t, err)
	jwk, err := json.Marshal(jose.JSONWebKey{Key: private.Public(), KeyID: "short"})
	require.NoError(t, err)
	keys := `{"keys":[{"kty":"oct","k":"AA","kid":"short"},{"kty":"new"},` + string(jwk) + `]}`
	m := &Message{"GET", "https", "A.test:443", "/a%20b?q=x+y", http.Header{
		"Accept": {"a", "b"}, "Signature-Agent": {`a="https://other.test", b="https://Bot.test:443/"`},
		"Signature-Input": {`other=("@path");tag="else", s=` + everyPart}, "Signature": {"s=:" + base64.StdEncoding.EncodeToString(value) + ":"},
	}}
	assert.Equal(t, "https://bot.test"+wellKnown, Directory(Parse(m.Header)[0].Agent))
	for second, want := range map[int64]bool{939: false, 940: true, 2005: true, 2006: false} {
		assert.Equal(t, want, verifies(t, keys, m, time.Unix(second, 0)), second)
	}
	assert.False(t, verifies(t, strings.Replace(keys, `"kty":"RSA"`, `"exp":1400,"kty":"RSA"`, 1), m, time.Unix(1500, 0)), "the key has expired")

	m.Header.Add("Signature-Input", "padding="+strings.Repeat("a", maxHeader))
	assert.Empty(t, Parse(m.Header))
	for _, text := range []string{"", "<html>", `{"keys":[]}`, `{"keys":[{"kty":"oct","k":"AA"}]}`} {
		_, err := ParseKeys(text)
		assert.Error(t, err, text)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("s="+everyPart, "s=:AA==:", `b="https://bot.test"`)
	f.Add(`s=("@authority" "signature-agent" :AA==: %"a");created=1000;expires=2000;keyid="a";tag="web-bot-auth"`, "s=:AA==:", `"https://bot.test"`)
	f.Fuzz(func(t *testing.T, input, value, agent string) {
		m := &Message{"GET", "https", "a.test", "/?q=1", http.Header{"Accept": {"a"}, "Signature-Input": {input}, "Signature": {value}, "Signature-Agent": {agent}}}
		all := Parse(m.Header)
		assert.LessOrEqual(t, len(all), maxSignatures)
		for _, s := range all {
			if base, err := s.Base(m, time.Unix(1500, 0)); err == nil {
				assert.Contains(t, string(base), "a.test", "it is for this site")
			}
		}
	})
}
