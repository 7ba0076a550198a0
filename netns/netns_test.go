package netns

import (
	"slices"
	"strings"
	"testing"
)

func TestValidate(t *testing.T) {
	if err := (Config{Route: RouteAuto, HostPorts: []uint16{1, 1}, Publish: []uint16{2}}).Validate(); err != nil {
		t.Error(err)
	}
	var many []uint16
	for port := range uint16(maxHostPorts + 1) {
		many = append(many, port+1)
	}
	for _, bad := range []Config{{Route: "tun"}, {Publish: []uint16{0}}, {HostPorts: many}, {HostPorts: []uint16{2}, Publish: []uint16{2}}} {
		if bad.Validate() == nil {
			t.Errorf("%+v passes", bad)
		}
	}
}

func TestProxyEnvAvoidsOtherPorts(t *testing.T) {
	env := Config{HostPorts: []uint16{31280}, Publish: []uint16{31281}}.ProxyEnv()
	if !slices.Contains(env, "https_proxy=http://127.0.0.1:31282") {
		t.Error(env)
	}
}

func TestIsProxyVariable(t *testing.T) {
	for name, want := range map[string]bool{"HTTPS_PROXY": true, "all_proxy": true, "npm_config_https_proxy": true, "GOPROXY": false} {
		if IsProxyVariable(name) != want {
			t.Errorf("%s: want %t", name, want)
		}
	}
}

func TestHostsTakesOnlyAPlainName(t *testing.T) {
	if !strings.Contains(Hosts("box"), "127.0.0.1\tbox\n") || Hosts("box\n192.0.2.1 other") != Hosts("") {
		t.Error(Hosts("box"), Hosts("box\n192.0.2.1 other"))
	}
}
