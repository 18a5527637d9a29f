package ratelimit_test

import (
	"fmt"
	"time"

	"github.com/caddyrobots/caddy-robots/ratelimit"
)

func ExampleMemory_Take() {
	budgets, now := ratelimit.NewMemory(), time.Now()
	key, limit := ratelimit.Key{Site: "example.com", Bot: "GPTBot"}, ratelimit.Limit{Delay: 10 * time.Second}
	fmt.Println(budgets.Take(key, limit, now), budgets.Take(key, limit, now.Add(3*time.Second)))
	// Output: 0s 7s
}
