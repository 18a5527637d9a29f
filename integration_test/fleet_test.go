//go:build unix

package integration

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

const password = "p@ss/w:rd hunter2"

// spawn runs a Caddy of the fleet.
func spawn(t *testing.T, redis *testenv.Redis, site string) *server {
	s := newServer(t)
	s.runProcess(behindProxy+"robots {\nverify off\nredis redis://:{env.REDIS_PASSWORD}@"+redis.Address+"\n}", site, "REDIS_PASSWORD="+password)
	return s
}

func startFleet(t *testing.T, site string) (*testenv.Redis, []*server) {
	redis := testenv.StartRedis(t, "--requirepass", password)
	return redis, []*server{spawn(t, redis, site), spawn(t, redis, site), spawn(t, redis, site)}
}

func (s *server) sharing() bool { return strings.Contains(s.metrics(), "caddy_robots_store_up 1") }

// flood sends one bot's requests for a host to all instances at once. When a stall of this
// machine makes a reply late, an instance admits requests by itself. So the flood is repeated until
// a run admits no more than one burst, which instances that do not share never manage.
func flood(t *testing.T, fleet []*server, name string) (admitted int32) {
	const burst = 5
	run := 0
	eventually(t, func() bool {
		run++
		for _, s := range fleet {
			eventually(t, s.sharing)
		}
		var count atomic.Int32
		var wg sync.WaitGroup
		for i := range 12 {
			wg.Go(func() {
				for range 25 {
					resp, err := fleet[i%len(fleet)].try(gptbot, "/", fmt.Sprintf("Host: %s-%d.test", name, run))
					if assert.NoError(t, err) && resp.status != 429 {
						count.Add(1)
					}
				}
			})
		}
		wg.Wait()
		admitted = count.Load()
		return admitted <= burst
	})
	return admitted
}

// keepBusy sends each instance requests that must all pass, until stop is called.
func keepBusy(t *testing.T, fleet []*server) (stop func()) {
	done := make(chan struct{})
	var wg sync.WaitGroup
	for _, s := range fleet {
		wg.Go(func() {
			// Each new host is a new budget, which has to be asked for.
			for i := 0; !isClosed(done); i++ {
				for _, userAgent := range []string{person, gptbot} {
					resp, err := s.try(userAgent, "/", fmt.Sprintf("Host: %d.test", i), from(unlisted))
					assert.NoError(t, err)
					assert.Equal(t, 200, resp.status)
				}
				time.Sleep(5 * time.Millisecond) // leaves Redis its turn
			}
		})
	}
	stop = sync.OnceFunc(func() {
		close(done)
		wg.Wait()
	})
	t.Cleanup(stop)
	return stop
}

func TestFleetPacesAsOne(t *testing.T) {
	parallel(t)
	redis, fleet := startFleet(t, inline("User-agent: *\nCrawl-delay: 3600", "crawl_delay {\nburst 5\n}", "trap /trap/")+redirecting+page)
	assert.EqualValues(t, 5, flood(t, fleet, "first"))
	run := 0
	eventually(t, func() bool { // a late reply spoils a run
		run++
		host := fmt.Sprintf("Host: hops-%d.test", run)
		on := func(i int, targets string) string { return fleet[i].statuses("ChatGPT-User/1.0", targets, host) + " " }
		return on(0, "/,/,/,/,/3")+on(1, "/other,/4")+on(0, "/5,/5") == "200 200 200 200 302 429 302 200 429 "
	})

	stop := keepBusy(t, fleet)
	for i, outage := range [][2]func(){
		{redis.Kill, func() { redis.Restart(t) }},
		{func() { require.NoError(t, redis.Process.Signal(syscall.SIGSTOP)) }, func() { require.NoError(t, redis.Process.Signal(syscall.SIGCONT)) }},
	} {
		outage[0]()
		for _, s := range fleet {
			eventually(t, func() bool { return !s.sharing() })
			assert.Equal(t, "200 200 200 200 200 429", s.statuses(gptbot, "/,/,/,/,/,/", fmt.Sprintf("Host: alone-%d.test", i)))
		}
		outage[1]()
		for _, s := range fleet {
			eventually(t, s.sharing)
		}
	}
	stop()
	assert.EqualValues(t, 5, flood(t, fleet, "last"))

	for _, s := range fleet {
		eventually(t, func() bool { // one warning an outage
			return len(s.logged("caddy.log", "Redis is not answering")) == len(s.logged("caddy.log", "a problem has ended"))
		})
		assert.Empty(t, s.logged("caddy.log", "hunter2"))
		assert.NotContains(t, s.callAdmin(http.MethodGet, "/robots/status", "").body+s.callAdmin(http.MethodGet, "/config/", "").body, "hunter2")
	}
}

func TestFleetSharesBans(t *testing.T) {
	parallel(t)
	site := trapped + linked + page
	redis, fleet := startFleet(t, site)
	everywhere := func(status int) {
		t.Helper()
		for _, s := range fleet {
			eventually(t, func() bool { return s.get(person, "/", from(unlisted)).status == status })
			assert.Equal(t, "200", s.statuses(person, "/", from(listed)))
		}
	}
	assert.Equal(t, map[int]int{200: 4}, crawl(fleet[0], person, listed, true, 0))
	assert.Equal(t, map[int]int{200: 5, 403: 2}, crawl(fleet[0], person, unlisted, false, 0))
	everywhere(403)
	fleet = append(fleet, spawn(t, redis, site))
	everywhere(403)

	fleet[1].post("/", "robots_lift_ban=1", from(unlisted))
	everywhere(200)

	// Caddy starts without Redis, and a ban made meanwhile follows when it is back.
	redis.Kill()
	fleet = append(fleet, spawn(t, redis, site))
	assert.Equal(t, "403 403", fleet[4].statuses(person, "/trap/,/", from(unlisted)))
	redis.Restart(t)
	everywhere(403)

	out, err := exec.Command("caddy", "robots", "bans", "--address", fleet[2].admin).Output()
	require.NoError(t, err)
	assert.Regexp(t, `203.0.113.1/32 +a.test .* line 2: Disallow: /trap/`, string(out))
	require.NoError(t, exec.Command("caddy", "robots", "bans", "--address", fleet[2].admin, "--lift", unlisted).Run())
	everywhere(200)
}
