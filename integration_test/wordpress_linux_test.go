package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/caddyrobots/caddy-robots/internal/testenv/apps"
)

func TestWordPressWithOneWord(t *testing.T) {
	s := newServer(t)
	host := strings.Replace(s.address, "127.0.0.1", "a.test", 1)
	blog := apps.WordPress(t, "http://"+host)
	s.load(unverified, "root "+blog.Root+"\nrobots\nphp_fastcgi "+blog.Address+"\nfile_server")
	assert.Equal(t, "200 403", s.statuses(gptbot, "/article-1/,/wp-admin/", "Host: "+host))
	assert.Equal(t, "200 302", s.statuses(person, "/article-1/,/wp-admin/", "Host: "+host))
	assert.Equal(t, "403", s.statuses(gptbot, "/wp-admin/", "Host: www.a.test"), "a host and port that it redirects from")
}
