package bots_test

import (
	"fmt"

	"github.com/caddyrobots/caddy-robots/internal/bots"
)

func ExampleCatalogue_Identify() {
	client := bots.Default().Identify("Mozilla/5.0 (compatible; GPTBot/1.2; +https://openai.com/gptbot)")
	fmt.Println(client.Bot.Name, client.Bot.Category)
	// Output: GPTBot ai_training
}
