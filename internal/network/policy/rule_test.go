package policy

import (
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/fault"
)

var spellings = map[string]string{
	"Example.COM.":                   "example.com",
	"\texample.com:5432\n":           "example.com:5432",
	"example.com:*":                  "example.com:*",
	"*.Example.com":                  "*.example.com",
	"*.Bücher.example:8080":          "*.xn--bcher-kva.example:8080",
	"bücher。example":                 "xn--bcher-kva.example",
	"r3---a_b.example":               "r3---a_b.example",
	"db":                             "db",
	"10.2.0.1:22":                    "10.2.0.1:22",
	"10.2.0.0/16":                    "10.2.0.0/16",
	"10.2.0.0/16:*":                  "10.2.0.0/16:*",
	"2001:DB8::1":                    "2001:db8::1",
	"2001:db8::1:*":                  "[2001:db8::1]:*",
	"[2001:db8::1]":                  "2001:db8::1",
	"[2001:db8::1]:22":               "[2001:db8::1]:22",
	"fd00::/8":                       "fd00::/8",
	"fd00::/8:22":                    "[fd00::/8]:22",
	"::ffff:10.0.0.1":                "10.0.0.1",
	"::ffff:10.0.0.0/104":            "10.0.0.0/8",
	"@NPM":                           "@npm",
	"https://u:pw@Example.com/a?b":   "example.com",
	"http://example.com:8080/":       "example.com:8080",
	"https://[2001:db8::1]/":         "2001:db8::1",
	"git+ssh://git@example.com/repo": "example.com:22",
}

func TestRuleSpellings(t *testing.T) {
	for text, want := range spellings {
		if rule, err := ParseRule(text); err != nil || rule.String() != want {
			t.Errorf("%q: got %q, %v; want %q", text, rule, err, want)
		}
	}
}

func TestBadRuleSaysWhatToWrite(t *testing.T) {
	for text, fix := range map[string]string{
		"":                         "HOST:PORT",
		"*":                        "--net open",
		"a*.example.com":           "*.DOMAIN",
		"a..b":                     "HOST:PORT",
		"a.test,b.test":            "HOST:PORT",
		"1.2.3.256":                "HOST:PORT",
		".example.com:22":          "write *.example.com:22",
		"example.com/path":         "write example.com",
		"example.com:8080/path":    "write example.com:8080",
		"example.com:0":            "one rule for each port",
		"example.com:65536":        "one rule for each port",
		"example.com:80-90":        "one rule for each port",
		"git@example.com:me/r":     "write example.com:22",
		"0x7f.1":                   "write 127.0.0.1",
		"2130706433:81":            "write 127.0.0.1:81",
		"010.0.0.1":                "write 8.0.0.1",
		"10.2.3.4/16":              "write 10.2.0.0/16",
		"10.0.0.0/33":              "10.2.0.0/16",
		"*.10.0.0.1":               "10.2.0.0/16",
		"http://localhost:3000":    "--host-port 3000",
		"@nmp":                     "@npm",
		"amqp://u:hunter2@mq.test": "write mq.test:PORT",
		"https://u:hunter2@a b/":   "HOST:PORT",
	} {
		_, err := ParseRule(text)
		if err == nil || !strings.Contains(fault.Fix(err), fix) || strings.Contains(err.Error()+fault.Fix(err), "hunter2") {
			t.Errorf("%q: got %v, fix %q; want fix %q", text, err, fault.Fix(err), fix)
		}
	}
}

func TestGroupsHoldCanonicalRules(t *testing.T) {
	for _, group := range Groups() {
		for _, host := range group.Hosts {
			if rule, err := ParseRule(host); err != nil || rule.pattern != host {
				t.Errorf("%s: %q reads as %q, %v", group.Name, host, rule, err)
			}
		}
	}
}

func FuzzParseRule(f *testing.F) {
	for text := range spellings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if rule, err := ParseRule(text); err == nil {
			if again, err := ParseRule(rule.String()); err != nil || again != rule {
				t.Errorf("%q is spelt %q, which reads as %q, %v", text, rule, again, err)
			}
		}
		if host, err := ParseHost(text); err == nil {
			if again, err := ParseHost(host.String()); err != nil || again != host ||
				strings.ContainsAny(host.Name, " \r\n\x00/@:%") {
				t.Errorf("host %q is spelt %q, which reads as %q, %v", text, host, again, err)
			}
		}
	})
}
