package caddyrobots

import (
	"encoding/json"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddyrobots/caddy-robots/internal/preset"
)

// Preset closes one application's costly pages to crawlers. In JSON, one with no
// options can be written as its name alone.
type Preset struct {
	// The application's name. "caddy robots preset" lists them.
	App string `json:"app"`

	// The path that the application lives under, such as "/git".
	Base string `json:"base,omitempty"`

	// The codes of the languages that its URLs are in, besides English.
	Languages []string `json:"language,omitempty"`
}

// presetFields is a Preset without its methods for JSON.
type presetFields Preset

// MarshalJSON implements [json.Marshaler].
func (p Preset) MarshalJSON() ([]byte, error) {
	if p.Base == "" && len(p.Languages) == 0 {
		return json.Marshal(p.App)
	}
	return json.Marshal(presetFields(p))
}

// UnmarshalJSON implements [json.Unmarshaler].
func (p *Preset) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &p.App)
	}
	return caddy.StrictUnmarshalJSON(data, (*presetFields)(p))
}

func (p Preset) get() (*preset.Preset, error) { return preset.Get(p.App, p.Base, p.Languages...) }

func (h *Handler) parsePreset(d *caddyfile.Dispenser) error {
	token, apps := d.Token(), d.RemainingArgs()
	if len(apps) == 0 {
		return d.Err("preset takes one or more arguments")
	}
	var shared Preset
	take := func() error {
		h.Presets = nil
		for _, shared.App = range apps {
			h.Presets = append(h.Presets, shared)
		}
		return h.check(nil)
	}
	if err := take(); err != nil {
		return errorAt(token, err)
	}
	return parseBlock(d, take, options{"base": one(&shared.Base), "language": many(&shared.Languages)})
}
