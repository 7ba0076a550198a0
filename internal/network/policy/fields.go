package policy

import (
	"net/netip"

	"github.com/cordon/cordon/internal/wire"
)

// Fields lists the policy for the companion. Own is left out, since the companion dials nothing.
func (p *Policy) Fields(c *wire.Codec) {
	wire.Bytes(c, &p.Mode)
	RuleList(c, &p.Allow)
	RuleList(c, &p.Deny)
	RuleList(c, &p.Keyed)
	wire.List(c, &p.Ceilings, func(c *wire.Codec, ceiling *Policy) { ceiling.Fields(c) })
	wire.List(c, &p.HostPorts, wire.Number)
	wire.List(c, &p.Requests, func(c *wire.Codec, r *RequestRule) {
		wire.Bytes(c, &r.Origin)
		wire.List(c, &r.methods, wire.Bytes)
		r.host.Fields(c)
		wire.Bytes(c, &r.path)
	})
}

// RuleList codes a field that holds rules.
func RuleList(c *wire.Codec, rules *[]Rule) {
	wire.List(c, rules, func(c *wire.Codec, r *Rule) { r.Fields(c) })
}

// Fields lists the rule for package wire.
func (r *Rule) Fields(c *wire.Codec) {
	wire.Bytes(c, &r.Origin)
	wire.Bytes(c, &r.pattern)
	wire.Bytes(c, &r.group)
	wire.Number(c, &r.port)
	wire.Bool(c, &r.everyPort)
	wire.Bool(c, &r.mirror)
	text := r.prefix.String()
	wire.Bytes(c, &text)
	// Encoding must not write to a rule that others are reading.
	if text != r.prefix.String() {
		r.prefix, _ = netip.ParsePrefix(text)
	}
}

// Fields lists the verdict for package wire. Its rule arrives as part of Reason.
func (v *Verdict) Fields(c *wire.Codec) {
	wire.Bool(c, &v.Allowed)
	reason := v.String()
	wire.Bytes(c, &reason)
	if reason != v.String() {
		v.Reason, v.Rule = reason, nil
	}
	wire.Bytes(c, &v.Fix.AllowHost)
	wire.Bytes(c, &v.Fix.AllowRequest)
	wire.Bool(c, &v.Fix.StayOpen)
	wire.Number(c, &v.Fix.HostPort)
}
