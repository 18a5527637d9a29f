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

// call sends a request to the admin API, and returns the reply.
func (s *server) call(method, uri string, body io.Reader) (_ []byte, err error) {
	if s.address, err = caddycmd.DetermineAdminAPIAddress(s.address, nil, s.config, s.adapter); err != nil {
		return nil, err
	}
	resp, err := caddycmd.AdminAPIRequest(s.address, method, uri, http.Header{"Content-Type": {"application/json"}}, body)
	if err != nil {
		return nil, fmt.Errorf("asking the running Caddy at %s: %w", s.address, err)
	}
	defer resp.Body.Close()
	return io.ReadAll(resp.Body)
}

// ask is call for a reply in JSON.
func ask[T any](s *server, method, uri string, body io.Reader) (reply T, err error) {
	data, err := s.call(method, uri, body)
	if err == nil {
		err = json.Unmarshal(data, &reply)
	}
	return reply, err
}
