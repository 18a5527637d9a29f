package enforce

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/caddyrobots/caddy-robots/internal/challenge"
	"github.com/caddyrobots/caddy-robots/internal/gate"
)

func TestAMemberWhoWaitsInVainGetsTheButton(t *testing.T) {
	s := newFixture(t, "")
	s.HasGate, s.SparesButton = true, func(*http.Request) bool { return true }
	s.Challenge = &challenge.Guard{Keys: challenge.FixedKeyring(""), State: challenge.NewState()}
	for target, want := range map[string]Verdict{"/page": Challenge, "POST /form": Throttle} {
		r := request(browser, foe, target)
		r.HTTP.Header = http.Header{"Accept": {"text/html"}, "Upgrade-Insecure-Requests": {"1"}}
		d := s.Decide(r, s.now)
		assert.Equal(t, gate.Write, d.Gate.Lane, target)
		assert.Equal(t, want, d.TurnAway().Verdict, target)
	}
}
