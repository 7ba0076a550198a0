package policy

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/wire"
)

func send(t *testing.T, p Policy, text string) Verdict {
	t.Helper()
	host, port, r, err := ParseRequest(text)
	if err != nil {
		t.Fatal(err)
	}
	return checkWithFix(t, p, host, port, r)
}

// wantRequests takes each request with "" if it is allowed, and else its fix or "-".
func wantRequests(t *testing.T, p Policy, requests map[string]string) {
	t.Helper()
	for text, fix := range requests {
		verdict := send(t, p, text)
		if verdict.Allowed != (fix == "") || verdict.Fix.AllowHost+verdict.Fix.AllowRequest != strings.TrimPrefix(fix, "-") {
			t.Errorf("%s: %v, %s; fix %s, want %q", text, verdict.Allowed, verdict, verdict.Fix, fix)
		}
	}
}

func TestARuleLimitsItsHostHoweverElseItIsAllowed(t *testing.T) {
	for _, p := range []Policy{
		{Mode: Allow},
		{Mode: Open},
		{Mode: Allow, Allow: rules(t, "a.test")},
		{Mode: Allow, Allow: rules(t, "*.test:*")},
		{Mode: Allow, Keyed: rules(t, "a.test a.test:8443")},
	} {
		p.Requests = requestRules(t, "GET a.test/v1/*")
		wantRequests(t, p, map[string]string{
			"a.test/v1/a": "", "http://a.test/v1/a": "", "POST a.test/v1/a": "POST a.test/v1/a",
			"a.test:8443/v1/a": "GET a.test:8443/v1/a",
		})
		if !p.Intercepts(aTest, 80) || !p.CheckLookup(aTest).Allowed || p.RevealsName(aTest) || !p.ChecksClaims() ||
			p.CheckClaim(aTest, 443).Allowed || p.CheckClaim(aTest, 8443).Allowed {
			t.Errorf("%+v leaves a way round", p)
		}
		if ssh := p.CheckHost(aTest, 22); ssh.Allowed || !pasted(t, p, ssh.Fix.String()).CheckHost(aTest, 22).Allowed {
			t.Errorf("%+v: port 22: %s; fix %s", p, ssh, ssh.Fix)
		}
		p.Deny = rules(t, "a.test")
		wantRequests(t, p, map[string]string{"a.test/v1/a": "-"})
	}
	wantRequests(t, Policy{Mode: None}, map[string]string{"PUT a.test/x": "PUT a.test/x"})
}

func TestASecretsHostIsAllowedWholeAndIntercepted(t *testing.T) {
	p, other := Policy{Mode: Open, Keyed: rules(t, "a.test")}, Host{Name: "b.test"}
	if p.RevealsName(aTest) || p.CheckClaim(aTest, 443).Allowed || !p.RevealsName(other) || !p.CheckClaim(other, 443).Allowed {
		t.Error("a.test, and no other name, must be kept from connections that are not intercepted")
	}
	p.Mode = Allow
	wantRequests(t, p, map[string]string{"DELETE a.test/../a": "", "b.test/": "GET b.test/"})
}

func TestANameIsNoWayRoundTheRulesOfItsAddress(t *testing.T) {
	addr := netip.MustParseAddr("10.0.0.5")
	p := limited(t, "GET 10.0.0.5/x")
	p.Mode = Open
	wantRequests(t, p, map[string]string{"10.0.0.5/x": "", "10.0.0.5/y": "GET 10.0.0.5/y"})
	if !p.CheckResolved(AddrHost(addr), addr, 443).Allowed || p.CheckResolved(aTest, addr, 443).Allowed ||
		p.CheckClaim(AddrHost(addr), 443).Allowed {
		t.Error("the address must be reached as itself alone")
	}
}

func TestACeilingAllowsNothingAndStillLimits(t *testing.T) {
	p := Policy{Mode: Allow, Ceilings: []Policy{{Mode: Open, Requests: requestRules(t, "GET a.test/v1/*")}}}
	if hosts, required := p.Intercepted(); len(hosts) > 0 || required || p.CheckLookup(aTest).Allowed {
		t.Errorf("a host that nothing allows: %v, %v", hosts, required)
	}
	wantRequests(t, p, map[string]string{"a.test/v1/a": "GET a.test/v1/a", "POST a.test/v1/a": "-"})
	for _, grant := range []Policy{{Mode: Open}, {Mode: Allow, Keyed: rules(t, "a.test")}, limited(t, "* a.test/*")} {
		grant.Ceilings = p.Ceilings
		wantRequests(t, grant, map[string]string{"a.test/v1/a": "", "POST a.test/v1/a": "-", "a.test:8443/v1/a": "-"})
		if hosts, required := grant.Intercepted(); spelt(hosts) == "" || !required || grant.RevealsName(aTest) {
			t.Errorf("%+v intercepts %v, %v", grant, hosts, required)
		}
	}
}

func TestGitHubRead(t *testing.T) {
	for _, p := range []Policy{
		{Mode: Allow, Allow: rules(t, "@github:read")}, {Mode: Open, Allow: rules(t, "@github @github:read")},
	} {
		for want, requests := range map[bool][]string{
			true: {
				"github.com/o/r.git/info/refs?service=git-upload-pack", "POST github.com/o/r.git/git-upload-pack",
				"POST github.com/o/r/git-upload-pack", "POST github.com/o/r.git/info/lfs/objects/batch",
				"github-cloud.githubusercontent.com/alambic/media/1/aa/bb/aabb", "raw.githubusercontent.com/o/r/main/a",
				"codeload.github.com/o/r/tar.gz/main", "github.com/o/r/releases/download/v1/a", "api.github.com/repos/o/r",
				"release-assets.githubusercontent.com/github-production-release-asset/1/a",
			},
			false: {
				"github.com/o/r.git/info/refs?service=git-receive-pack", "POST github.com/o/r.git/git-receive-pack",
				"POST github.com/o/r.git/git-receive-pack?/git-upload-pack", "POST github.com/o/r%2Fissues/git-upload-pack",
				"POST github.com/o/r/upload/git-upload-pack", "POST github.com/o/r.git/info/lfs/locks",
				"PUT github-cloud.s3.amazonaws.com/alambic/media/1", "POST uploads.github.com/repos/o/r/releases/1/assets",
				"POST api.github.com/graphql", "POST api.github.com/gists", "api.github.com/gists/1?_method=DELETE", "github.com:22/",
			},
		} {
			for _, text := range requests {
				if verdict := send(t, p, text); verdict.Allowed != want {
					t.Errorf("mode %s, %s: %v, %s", p.Mode, text, verdict.Allowed, verdict)
				}
			}
		}
	}
}

func TestRedirectsOnlyAdd(t *testing.T) {
	const module = "storage.googleapis.com/proxy-golang-org-prod/a.zip?Signature=a%2Fb"
	storage := Host{Name: "storage.googleapis.com"}
	p := Policy{Mode: Allow, Allow: rules(t, "@registries")}
	wantRequests(t, p, map[string]string{
		module: "",
		"storage.googleapis.com/chrome-for-testing-public/1/linux64/chrome-linux64.zip":        "",
		"github.com/gradle/gradle-distributions/releases/download/v9.0.0/gradle-9.0.0-bin.zip": "",
		"release-assets.githubusercontent.com/github-production-release-asset/696192900/a?b":   "",
		"api.github.com/repos/o/r/zipball/abc":                                                 "",
		"codeload.github.com/o/r/legacy.zip/abc":                                               "",
		"binstar-cio-packages-prod.s3.amazonaws.com/a/b?c":                                     "",

		"PUT " + module: "PUT storage.googleapis.com/proxy-golang-org-prod/a.zip",
		"POST binstar-cio-packages-prod.s3.amazonaws.com/":          "POST binstar-cio-packages-prod.s3.amazonaws.com/",
		"storage.googleapis.com/mine/a":                             "GET storage.googleapis.com/mine/a",
		"storage.googleapis.com/proxy-golang-org-prod/..%2Fmine/a":  "-",
		"github.com/o/r.git/info/refs?service=git-upload-pack":      "@github:read",
		"github.com/o/r.git/info/refs?service=git-receive-pack":     "GET,POST github.com/o/r.git/*",
		"release-assets.githubusercontent.com/another-repository/a": "@github:read",
	})
	if hosts, required := p.Intercepted(); len(hosts) != 6 || required {
		t.Errorf("got %v, %v", hosts, required)
	}
	// @github:read would take away what the second rule allows.
	wantRequests(t, Policy{Mode: Allow, Allow: rules(t, "@registries api.github.com")}, map[string]string{"github.com/o": "GET github.com/o"})

	for _, whole := range []Policy{{Mode: Open, Allow: rules(t, "@go")}, {Mode: Allow, Allow: rules(t, "@go *.googleapis.com")}} {
		wantRequests(t, whole, map[string]string{"PUT storage.googleapis.com/mine/a": ""})
		if hosts, _ := whole.Intercepted(); len(hosts) > 0 || whole.Intercepts(storage, 443) || whole.InterceptsAllOf(p) {
			t.Errorf("%+v intercepts %v", whole, hosts)
		}
	}
	wantRequests(t, Policy{Mode: Allow, Allow: p.Allow, Deny: rules(t, "@playwright")}, map[string]string{
		module: "", "storage.googleapis.com/chrome-for-testing-public/a": "GET storage.googleapis.com/chrome-for-testing-public/a",
	})
	p.Requests = requestRules(t, "PUT storage.googleapis.com/mine/*")
	wantRequests(t, p, map[string]string{module: "", "PUT storage.googleapis.com/mine/a": ""})
}

func TestAPolicyCrossesTheWire(t *testing.T) {
	sent := Policy{
		Mode: Allow, Allow: rules(t, "@go 10.0.0.0/8:* *.b.test:22"), Deny: rules(t, "[2001:db8::1]:1"), Keyed: rules(t, "c.test"),
		Requests: requestRules(t, "GET,PUT a.test/*/b"), HostPorts: []uint16{1}, Ceilings: []Policy{limited(t, "* a.test/*")},
	}
	var got Policy
	data, err := wire.Encode(&sent)
	if err == nil {
		err = wire.Decode(data, &got)
	}
	if err != nil || !reflect.DeepEqual(got, sent) {
		t.Errorf("got %+v, %v", got, err)
	}
}
