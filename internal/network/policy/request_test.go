package policy

import (
	"net/url"
	"path"
	"strings"
	"testing"
)

func requestRules(t testing.TB, texts ...string) (list []RequestRule) {
	t.Helper()
	for _, text := range texts {
		rule, err := ParseRequestRule(text)
		if err != nil {
			t.Fatal(err)
		}
		list = append(list, rule)
	}
	return list
}

func limited(t testing.TB, texts ...string) Policy {
	t.Helper()
	return Policy{Mode: Allow, Requests: requestRules(t, texts...)}
}

var aTest = Host{Name: "a.test"}

// checkWithFix also holds a refusal's fix to its word.
func checkWithFix(t *testing.T, p Policy, host Host, port uint16, r Request) Verdict {
	t.Helper()
	verdict := p.CheckRequest(host, port, r)
	if verdict.Allowed || verdict.Fix == (Fix{}) {
		return verdict
	}
	if verdict.Fix.StayOpen != (p.Mode == Open) {
		t.Errorf("fix %s in mode %s", verdict.Fix, p.Mode)
	}
	if p.Mode != Open {
		p.Mode = Allow
	}
	p.Allow = append(rules(t, verdict.Fix.AllowHost), p.Allow...)
	if verdict.Fix.AllowRequest != "" {
		p.Requests = append(requestRules(t, verdict.Fix.AllowRequest), p.Requests...)
	}
	if again := p.CheckRequest(host, port, r); !again.Allowed {
		t.Errorf("%+v is still refused with %s: %s", r, verdict.Fix, again)
	}
	return verdict
}

func TestPaths(t *testing.T) {
	for _, c := range []struct{ pattern, allowed, refused string }{
		{
			"/v1/*",
			`/v1/ /v1/a /v1/a/b?c=/../d /v1/a%2Fb /v1/a%252Fb /v1/a;b=c /v1//a /v1/.well-known /v1/a...b /v1/%C3%A9 /v1/100%25`,
			`/ /v1 /v1x /V1/a /v2/a /x/v1/a //v1/a /%761/a /v1%2Fa /v1;x/a /?/v1/ v1/a http://a.test/v1/a * /v1/a#b
			/v1/.. /v1/../a /v1/./a /v1/a/../b /v1/%2e%2E/a /v1/.%2e/a /v1/..%2fa /v1/a%2f..%2f..%2fb /v1/..\a /v1/..%5ca
			/v1/%252e%252e/a /v1/%25252e%25252e%25252fa /v1/%25%32%65%25%32%65/a /v1/..;/a /v1/..;x=y/a /v1/..%3b/a /v1/.../a
			/v1/..%20/a /v1/..+/a /v1/..%3f /v1/..%23 /v1/%c0%ae%c0%ae/a /v1/%u002e%u002e/a /v1/%25u002e%25u002e/a
			/v1/%ef%bc%8e%ef%bc%8e/a /v1/%e2%80%a5%ef%bc%8fa /v1/a%00 /v1/a%2500 /v1/a%0d%0ab /v1/.%09./a /v1/% /v1/%zz`,
		},
		{"/route/*", "/route/" + strings.Repeat("1.5,2.5;", 100) + "%2F", "/route;/a"},
		{"/v1", "/v1 /v1?a", "/v1/ /v1/a /v1;a /v1.json"},
		{"/v1*", "/v1 /v1beta /v1/a", "/v /v2"},
		{"/*", "/ /a/../b //a /%00 /%", "a *"},
		{"/r/*/issues", "/r/a/issues /r/a%20b/issues", `/r/a/b/issues /r//issues /r/a%2Fb/issues /r/a%252Fb/issues /r/a\b/issues
			/r/;/issues /r/a%3F/issues /r/a%23/issues /r/a;/issues /r/a/issues/ /r/issues`},
		{"/pub/*.txt", "/pub/a.txt /pub/a.b.txt", "/pub/key;.txt /pub/key%3F.txt /pub/key%00.txt /pub/a/b.txt /pub/a.txt/b"},
		{"/a*b*c", "/abc /a1b2c /abcbc", "/acb /ab /abc/c"},
		{"/g/**/pack", "/g/a/pack /g/a/b/c/pack /g/a%2Fb/pack", "/g/pack /g//pack /g/a/pack/x /g/a%3F/pack /h/a/pack"},
		{"/p/group%2fproject/*", "/p/group%2Fproject/a /p/group%2fproject/a", "/p/group/project/a"},
		{"/a%2Ab", "/a*b /a%2ab", "/axb"},
		{"/@scope/*", "/@scope%2fname /%40scope%2Fname /@scope/name/-/name-1.0.0.tgz", "/@other%2fname /@scope%2f..%2fa /@scope"},
		{"/@scope%2fname", "/@scope%2Fname /@scope/name", "/@scope%2fother /@scope%2fname%2fx"},
		{"/!azure/~a/b+c", "/%21azure/%7Ea/b%2Bc", "/azure/~a/b+c"},
	} {
		p := limited(t, "GET a.test"+c.pattern)
		for want, targets := range map[bool]string{true: c.allowed, false: c.refused} {
			for target := range strings.FieldsSeq(targets) {
				if verdict := checkWithFix(t, p, aTest, 443, Request{Method: "GET", Target: target}); verdict.Allowed != want {
					t.Errorf("%s on %s: %v, %s", c.pattern, target, verdict.Allowed, verdict)
				}
			}
		}
	}
}

func TestPathsPastTheBoundsAreRefused(t *testing.T) {
	for target, want := range map[string]string{
		"/v1/" + strings.Repeat("a", maxPath):     "longer than 8192 bytes",
		"/v1/%" + strings.Repeat("25", 100):       "too many ways",
		"/v1/" + strings.Repeat("%EF%B7%BA", 900): "too many ways",
		"/v1/a\x00": "not a path",
		"/v1/a HTTP/1.1\r\nHost: a.test\r\n\r\nPUT /": "not a path",
	} {
		verdict := limited(t, "GET a.test/v1/*").CheckRequest(aTest, 443, Request{Method: "GET", Target: target})
		if verdict.Allowed || !strings.Contains(verdict.Reason, want) {
			t.Errorf("%.30q: %s", target, verdict)
		}
	}
	checkWithFix(t, limited(t, "GET a.test/"), aTest, 443, Request{Method: "GET", Target: strings.Repeat("/ab", 2000)})
}

func TestMethodsAndHeaders(t *testing.T) {
	const never = "no fix"
	for _, c := range []struct{ methods, request, header, fix string }{
		{"GET", "GET /v1/a", "Accept: */*", ""},
		{"GET", "HEAD /v1/a", "", ""},
		{"HEAD", "GET /v1/a", "", "GET a.test/v1/a"},
		{"GET", "OPTIONS /v1/a", "", "OPTIONS a.test/v1/a"},
		{"GET", "get /v1/a", "", never},
		{"*", "BREW /v1/a", "", ""},
		{"*", "connect /v1/a", "", never},
		{"GET", "GET /v1/a with a body", "", "POST a.test/v1/a"},
		{"GET,POST", "GET /v1/a with a body", "", ""},
		{"PUT", "PUT /v1/a with a body", "", ""},
		{"GET", "GET /v1/a", "Upgrade: WebSocket", "WEBSOCKET a.test/v1/a"},
		{"WEBSOCKET", "GET /v1/a", "Upgrade: websocket", ""},
		{"WEBSOCKET", "POST /v1/a", "Upgrade: websocket", "POST a.test/v1/a"},
		{"*", "GET /v1/a", "Upgrade: websocket", ""},
		{"*", "GET /v1/a", "Upgrade: h2c", never},
		{"*", "GET /v1/a", "Upgrade: websocket|Upgrade: h2c", never},
		{"POST", "POST /v1/a", "X-HTTP-Method-Override: delete", "DELETE a.test/v1/a"},
		{"POST", "POST /v1/a", "x_http_method: POST|x_http_method: PUT", "PUT a.test/v1/a"},
		{"POST", "POST /v1/a", "X-Method-Override: BREW", never},
		{"GET,POST", "POST /v1/a", "X-HTTP-Method-Override: GET", ""},
		{"GET", "GET /v1/a?x=1&%5Fmethod=%50UT", "", "PUT a.test/v1/a"},
		{"GET", "GET /v1/a?x=1;_method[]=put", "", "PUT a.test/v1/a"},
		{"GET", "GET /v1/a?$httpMethod=POST", "", "POST a.test/v1/a"},
		{"GET", "GET /v1/a?payment_method=card&method=list", "", ""},
		{"*", "GET /v1/a", "X-Original-URL: /admin", never},
		{"*", "GET /v1/a", "X_Rewrite_Url: /admin", never},
		{"*", "GET /v1/a", "X-Forwarded-Host: b.test", never},
		{"*", "GET /v1/a", "Forwarded: for=x;Host=b.test", never},
		{"*", "GET /v1/a", "Forwarded: for=x|Host: a.test", ""},
		{"*", "GET /v1/a", "Host: a.test|host: b.test", never},
		{"GET", "GET /v1/r.git/info/refs?service=git-upload-pack", "", ""},
		{"GET", "GET /v1/r.git/info/refs?service=git-receive-pack", "", "POST a.test/v1/r.git/git-receive-pack"},
		{"PUT", "GET /v1/r.git/info/refs?service=git-receive-pack", "", "GET,POST a.test/v1/r.git/*"},
	} {
		words := strings.Fields(c.request)
		r := Request{Method: words[0], Target: words[1], HasBody: len(words) > 2, Header: map[string][]string{}}
		for field := range strings.SplitSeq(c.header, "|") {
			name, value, _ := strings.Cut(field, ": ")
			r.Header[name] = append(r.Header[name], value)
		}
		verdict := checkWithFix(t, limited(t, c.methods+" a.test/v1/*"), aTest, 443, r)
		if verdict.Allowed != (c.fix == "") || verdict.Fix.AllowRequest != strings.TrimPrefix(c.fix, never) {
			t.Errorf("%+v: %v, %s; fix %s", c, verdict.Allowed, verdict, verdict.Fix)
		}
	}
}

// FuzzPath holds the verdict against servers that are modelled with the standard library.
func FuzzPath(f *testing.F) {
	for _, target := range []string{"/v1/a/x", "/v1/%2e%2e/x", "/v1/a%252fb/x", `/v1/a;b\/x`, "/v1//x", "/v1/a%3f/x?y", "/v1/é/x"} {
		f.Add(target)
	}
	p := limited(f, "GET a.test/v1/*/x")
	f.Fuzz(func(t *testing.T, target string) {
		if !checkWithFix(t, p, aTest, 443, Request{Method: "GET", Target: target}).Allowed {
			return
		}
		for hop := range 3 {
			u, err := url.Parse(target)
			if err != nil {
				return
			}
			for _, read := range []string{u.Path, strings.ReplaceAll(u.Path, `\`, "/"), strings.Split(u.Path, ";")[0]} {
				if matches, _ := path.Match("/v1/*/x", path.Clean(read)); !matches || u.Host != "" {
					t.Fatalf("%q is allowed, and server %d reads %q", target, hop, read)
				}
			}
			target = u.Path
		}
	})
}

func BenchmarkCheckRequest(b *testing.B) {
	worst := limited(b, strings.Split(strings.Repeat("GET a.test/*/**/x*y/z,", MaxRequestRules-1)+"GET a.test/", ",")...)
	for name, c := range map[string]struct {
		policy Policy
		target string
	}{
		"usual": {limited(b, "GET a.test/v1/*", "POST a.test/v1/messages"), "/v1/models?limit=10"},
		"worst": {worst, "/" + strings.Repeat("a", 8000) + "/%2525/b;c//xy/z"},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				c.policy.CheckRequest(aTest, 443, Request{Method: "GET", Target: c.target})
			}
		})
	}
}
