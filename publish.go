package caddyrobots

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/caddyrobots/caddy-robots/enforce"
)

// publish shows a decision to the placeholders and the access log. For a person
// d is nil, and the placeholders are empty: unknown ones would stay as braces.
func (h *Handler) publish(r *http.Request, d *enforce.Decision) {
	repl := r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer)
	if d == nil || d.Verdict == "" {
		repl.Map(personPlaceholders)
		return
	}
	repl.Map((*published)(d).placeholder)
	if h.server != nil && h.server.Logs == nil {
		return
	}
	if fields, ok := r.Context().Value(caddyhttp.ExtraLogFieldsCtxKey).(*caddyhttp.ExtraLogFields); ok {
		fields.Set(zap.Object("robots", (*published)(d)))
	}
}

var personPlaceholders = new(published).placeholder

type published enforce.Decision

func (d *published) placeholder(key string) (any, bool) {
	name, ok := strings.CutPrefix(key, "http.robots.")
	if !ok {
		return nil, false
	}
	var value string
	switch name {
	case "bot":
		value = d.Bot
	case "category":
		value = string(d.Category)
	case "identity":
		value = string(d.Identity)
	case "verdict":
		value = string(d.Verdict)
	case "reason":
		value = string(d.Reason)
	case "rule":
		value = d.Cause.String()
	case "line":
		if d.Cause.Line != 0 {
			value = strconv.Itoa(d.Cause.Line)
		}
	case "enforced":
		if d.Verdict != "" {
			value = strconv.FormatBool(d.Enforced)
		}
	default:
		return nil, false
	}
	return value, true
}

// MarshalLogObject implements [zapcore.ObjectMarshaler].
func (d *published) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	enc.AddString("bot", d.Bot)
	enc.AddString("category", string(d.Category))
	enc.AddString("identity", string(d.Identity))
	enc.AddString("verdict", string(d.Verdict))
	enc.AddString("reason", string(d.Reason))
	enc.AddString("rule", d.Cause.String())
	enc.AddInt("line", d.Cause.Line)
	enc.AddBool("enforced", d.Enforced)
	return nil
}
