package policy

import (
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/fault"
)

func TestParseTarget(t *testing.T) {
	for text, want := range map[string]string{
		"api.test": "api.test:443", "API.test.:22\n": "api.test:22", "bücher.test": "xn--bcher-kva.test:443",
		"http://api.test/a?b": "api.test:80", "WS://api.test": "api.test:80", "https://me:pw@api.test:8443": "api.test:8443",
		"git+ssh://git@git.test/r": "git.test:22", "postgres://localhost/db": "localhost:5432",
		"http://localhost:3000/": "localhost:3000",
		"localhost":              "localhost:443", "0x7f.1:80": "127.0.0.1:80", "http://2130706433/": "127.0.0.1:80",
		"192.0.2.1/32": "192.0.2.1:443",
		"2001:db8::1":  "[2001:db8::1]:443", "[2001:db8::1]:22": "[2001:db8::1]:22", "http://[::ffff:192.0.2.1]": "192.0.2.1:80",
	} {
		if host, port, err := ParseTarget(text); err != nil || host.WithPort(port) != want {
			t.Errorf("%q: got %s, %v", text, host.WithPort(port), err)
		}
	}
	for text, want := range map[string]string{
		"*.api.test": "more than one", "api.test:*": "more than one", "@npm": "more than one", "192.0.2.0/24": "more than one",
		"api.test:0": "port", "api.test:": "port", "api.test:65536": "port", "redis://db.test": "which port",
		"api.test/a": "no path", "": "not a host",
	} {
		if _, _, err := ParseTarget(text); err == nil || !strings.Contains(err.Error(), want) || fault.Fix(err) == "" {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
