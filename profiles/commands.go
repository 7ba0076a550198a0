package profiles

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
)

const maxCommandRules = 1000

// checkPrefix refuses shell syntax and patterns, as such a rule would quietly match nothing.
func checkPrefix(text string) error {
	const fix = `give a command's first words, as in "git push"; whatever follows them is covered`
	switch {
	case strings.TrimSpace(text) == "":
		return fault.New("the rule is empty", fix)
	case len(text) > maxPathBytes:
		return fault.New("the rule is longer than 4096 bytes", fix)
	case strings.ContainsAny(text, "|&;<>()`$*?\"'\\\n"):
		return fault.New(quote(text)+" is not just plain words", fix)
	}
	return nil
}

func (p *Profile) commandList(k *key) *[]CommandRule {
	switch k.name {
	case "allow":
		return &p.Commands.Allow
	case "ask":
		return &p.Commands.Ask
	}
	return &p.Commands.Deny
}

func (s setting) prefix() string { return strings.Join(strings.Fields(s.text), " ") }

func (p *Profile) hasCommand(s setting) bool {
	prefix := s.prefix()
	return slices.ContainsFunc(*p.commandList(s.key), func(r CommandRule) bool { return r.Prefix == prefix })
}

func addCommand(p *Profile, s setting) {
	list := p.commandList(s.key)
	if !p.hasCommand(s) {
		*list = append(*list, CommandRule{s.prefix(), s.origin})
	}
}

func classifyCommand(b *baseline, s setting) effect { return widensUnless(b.hasCommand(s)) }

func commandEntries(p *Profile, k *key) (entries []setting) {
	for _, r := range *p.commandList(k) {
		entries = append(entries, setting{key: k, text: r.Prefix})
	}
	return entries
}

// classifyApproval exists because the values have no single order. Both untrusted and
// never are stricter than on-request: one asks more, and the other grants nothing.
// Going from never to untrusted lets a command ask again, so that restricts only in the user's own settings.
func classifyApproval(b *baseline, s setting) effect {
	switch wanted := Approval(s.text); {
	case wanted == b.Approval && !b.own:
		return repeats
	case wanted == b.Approval, b.Approval == ApprovalOnRequest, wanted == ApprovalUntrusted && b.own:
		return restricts
	}
	return widens
}
