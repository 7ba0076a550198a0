package profiles

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/cordon/cordon/internal/fault"
)

// Port is a TCP port of the sandbox's loopback that is offered on the host's.
type Port struct {
	// Host is 0 in a profile that leaves the choice to cordon.
	Host   uint16 `json:"host"`
	Inside uint16 `json:"inside"`
}

// String returns the value of --publish that asks for it.
func (p Port) String() string {
	if p.Host == p.Inside {
		return strconv.Itoa(int(p.Inside))
	}
	return strconv.Itoa(int(p.Host)) + ":" + strconv.Itoa(int(p.Inside))
}

// parsePublished reads PORT or HOST:INSIDE. For anything else, Inside is 0.
func parsePublished(text string) Port {
	host, inside, mapped := strings.Cut(text, ":")
	switch {
	case !mapped:
		return Port{port(text), port(text)}
	case host != "0" && port(host) == 0:
		return Port{}
	}
	return Port{port(host), port(inside)}
}

func checkPublished(text string) error {
	if parsePublished(text).Inside == 0 {
		return fault.New(quote(text)+" is not a port, nor HOST:INSIDE",
			"give numbers from 1 to 65535, as in 8000 or 18000:8000; 0:8000 has cordon choose the host's")
	}
	return nil
}

func (p *parser) published(k *key, v *hujson.Value) error {
	if text, isLiteral := v.Value.(hujson.Literal); isLiteral && slices.Contains(text, ':') {
		return p.string(k, v)
	}
	return p.number(k, v)
}

func addPublished(p *Profile, s setting) {
	if wanted := parsePublished(s.text); !slices.Contains(p.Publish, wanted) {
		p.Publish = append(p.Publish, wanted)
	}
}

func classifyPublished(b *baseline, s setting) effect {
	return widensUnless(slices.Contains(b.Publish, parsePublished(s.text)))
}

func publishedEntries(p *Profile, k *key) (entries []setting) {
	for _, published := range p.Publish {
		entries = append(entries, setting{key: k, text: published.String()})
	}
	return entries
}
