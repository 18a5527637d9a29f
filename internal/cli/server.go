package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"
)

// A server is the running Caddy, found as "caddy reload" finds it.
type server struct{ address, config, adapter string }

func (s *server) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.address, "address", "", "The address of the admin API, if it is not the default")
	cmd.Flags().StringVarP(&s.config, "config", "c", "", "A config file to take that address from")
	cmd.Flags().StringVarP(&s.adapter, "adapter", "a", "", "The name of the config file's adapter")
}

// ask sends a request to the admin API, and decodes the reply.
func ask[T any](s *server, method, uri string, body io.Reader) (reply T, err error) {
	if s.address, err = caddycmd.DetermineAdminAPIAddress(s.address, nil, s.config, s.adapter); err != nil {
		return reply, err
	}
	resp, err := caddycmd.AdminAPIRequest(s.address, method, uri, http.Header{"Content-Type": {"application/json"}}, body)
	if err != nil {
		return reply, fmt.Errorf("asking the running Caddy at %s: %w", s.address, err)
	}
	defer resp.Body.Close()
	err = json.NewDecoder(resp.Body).Decode(&reply)
	return reply, err
}
