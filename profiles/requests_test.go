package profiles

import (
	"strings"
	"testing"
)

func TestRequestLayers(t *testing.T) {
	const get, put = `"requests": ["get  https://a.test/*"]`, "PUT a.test/x"
	for _, c := range []struct{ profile, settings, project, flag, want string }{
		{flag: put, want: "allow | PUT a.test/x |"},
		{profile: "contained", flag: put, want: "allow | PUT a.test/x |"},
		{settings: get, flag: put, want: "allow | GET a.test/*, PUT a.test/x |"},
		{settings: get, flag: "GET a.test/*", want: "allow | GET a.test/* |"},
		{settings: get + `, "mode": "open"`, project: `"requests": ["GET a.test/**"]`, want: "open | GET a.test/* |"},
		{profile: "contained", settings: get + `, "mode": "allow"`, want: "allow | GET a.test/* |"},

		// What would widen another profile stays as a limit.
		{profile: "ci", settings: get, flag: put, want: "allow | PUT a.test/x | GET a.test/*"},
		{profile: "contained", project: get, want: "open |  | GET a.test/*"},
		{profile: "contained", settings: `"requests": ["GET 10.0.0.1/*"]`, want: "open |  | GET 10.0.0.1/*"},
		{profile: "ci", project: `"allow": ["b.test", "@github:read"]`, want: "allow |  | @github:read"},
	} {
		var flags []Flag
		if c.flag != "" {
			flags = []Flag{{"allow-request", c.flag}}
		}
		p := newWorld(t, files{settingsPath: networkFile(c.settings), projectPath: networkFile(c.project)}).load(c.profile, flags...)
		var requests, limits []string
		for _, r := range p.Requests {
			requests = append(requests, r.Text)
		}
		for _, line := range p.Policy() {
			if limit, found := strings.CutPrefix(line, "network.requests, as a limit: "); found {
				limits = append(limits, limit)
			}
		}
		got := strings.TrimSpace(string(p.Network) + " | " + strings.Join(requests, ", ") + " | " + strings.Join(limits, ", "))
		if got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
