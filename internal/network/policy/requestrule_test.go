package policy

import (
	"reflect"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/fault"
)

var requestSpellings = map[string]string{
	"GET a.test/v1/*":                       "GET a.test/v1/*",
	"  get \t A.Test./v1/*\r\n":             "GET a.test/v1/*",
	"post, get https://a.test/v1/**":        "GET,POST a.test/v1/*",
	"GET POST|put a.test:8443/x":            "GET,POST,PUT a.test:8443/x",
	"GET: HTTP://a.test/v1/**/*":            "GET a.test/v1/*",
	"GET a.test /v1":                        "GET a.test/v1",
	"GET\u00a0a.test/":                      "GET a.test/",
	"*,GET *.a.test:*/*":                    "* *.a.test:*/*",
	"any intranet/a/**/b":                   "* intranet/a/**/b",
	"ws a.test/s":                           "WEBSOCKET a.test/s",
	"GET wss://a.test/s":                    "WEBSOCKET a.test/s",
	"GET @NPM/%40scope%2fname":              "GET @npm/@scope%2Fname",
	"GET bücher.test/é/%2a/it's":            "GET xn--bcher-kva.test/%C3%A9/%2A/it%27s",
	"GET [2001:db8::1]/x":                   "GET [2001:db8::1]/x",
	"PUT 192.0.2.1:8080/x":                  "PUT 192.0.2.1:8080/x",
	"GET a.test/web/https://b.test/a@b;v=1": "GET a.test/web/https://b.test/a@b;v=1",
}

func TestRequestRuleSpellings(t *testing.T) {
	for text, want := range requestSpellings {
		if rule, err := ParseRequestRule(text); err != nil || rule.String() != want {
			t.Errorf("%q: got %q, %v; want %q", text, rule, err, want)
		}
	}
}

func TestBadRequestRuleSaysWhatToWrite(t *testing.T) {
	for text, want := range map[string]string{
		"":                               "names no host",
		"GET":                            "names no host",
		"GET /v1/*":                      "names no host",
		"a.test/v1/*":                    "write 'GET a.test/v1/*'",
		"https://a.test":                 "write 'GET a.test/*'",
		"post a.test":                    "write 'POST a.test/*'",
		"GET a.test/s?key=hunter2":       "write 'GET a.test/s'",
		"GET https://me:hunter2@a.test/": "no user name",
		"DELET a.test/":                  "write DELETE",
		"CONNECT a.test/":                "--allow-host",
		"GET ssh://a.test/r":             "--allow-host",
		"@github:read":                   "--allow-host @github:read",
		"GET @registries/*":              "more than a list of hosts",
		"GET @github:read/*":             "more than a list of hosts",
		"GET */*":                        "name each host",
		"GET localhost:8080/x":           "--host-port 8080",
		"GET 127.0.0.1:8080/x":           "--host-port",
		"GET a.test:0/":                  "port",
		"GET a.test b.test/":             "not a host name",
		"GET a.test/a b":                 "%20",
		"GET a.test/users/{id}":          "write *",
		"GET a.test/a/../b":              ". or ..",
		"GET a.test/100%":                "starts no escape",
		"GET a.test/a\x00":               "control character",
		"GET a.test/a%00":                "control character",
		"GET a.test/a**b":                "whole segment",
		"GET a.test/**/a/*":              "whole segment",
		"GET a.test/" + strings.Repeat("a", 2000): "longer than 1024",
	} {
		_, err := ParseRequestRule(text)
		if err == nil {
			t.Errorf("%q was accepted", text)
		} else if got := fault.Lines(err); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%.50q: got %s\nwant %q", text, got, want)
		}
	}
}

func TestBuiltInRulesAreWhatTheParserMakes(t *testing.T) {
	for _, group := range Groups() {
		for i, text := range append(group.Requests, group.Redirects...) {
			want, err := ParseRequestRule(text)
			want.redirect = i >= len(group.Requests)
			if err != nil || want.String() != text || !reflect.DeepEqual(group.rules[i], want) {
				t.Errorf("%s: %q gives %#v, and parsed %#v, %v", group.Name, text, group.rules[i], want, err)
			}
			if want.redirect && (want.host.port != 443 || strings.Contains(want.host.pattern, "*") || want.allowsMethod("POST")) {
				t.Errorf("%s: a redirect must only read from one host, over TLS: %s", group.Name, text)
			}
		}
	}
}

func FuzzParseRequestRule(f *testing.F) {
	for text := range requestSpellings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _, _, _ = ParseRequest(text)
		rule, err := ParseRequestRule(text)
		if err != nil {
			return
		}
		if again, err := ParseRequestRule(rule.String()); err != nil || !reflect.DeepEqual(again, rule) {
			t.Errorf("%q is spelt %q, which gives %q, %v", text, rule, again, err)
		}
	})
}
