package doctor

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/store/caches"
	"github.com/cordon/cordon/netns"
	"github.com/cordon/cordon/profiles"
)

// networkFinding says how a sandbox reaches allowed hosts here. It sends no traffic.
func networkFinding() Finding {
	const byVariables = "only programs that honour HTTPS_PROXY reach allowed hosts, by the loopback route: "
	route, err := probeRoute()
	switch {
	case err != nil:
		return Finding{"network", StatusLimited, "--allow-host and --net open do not work: " + err.Error(), fault.Fix(err)}
	case route.Route == netns.RouteVeth:
		return Finding{"network", StatusOK, "the veth works: programs reach allowed hosts with no proxy settings", ""}
	case route.Fallback == "":
		return Finding{"network", StatusLimited, byVariables + "your settings select it", "remove network.route from settings.json"}
	}
	return Finding{
		"network", StatusLimited, byVariables + route.Fallback,
		"sudo modprobe -a veth nf_tables nft_chain_nat nft_redir, and allow two network namespaces for each sandbox",
	}
}

// proxyFinding says whether cordon-proxy starts, and is of this release.
func proxyFinding() Finding {
	if _, err := probeRoute(profiles.Flag{Name: "allow-request", Value: "GET doctor.invalid/"}); err != nil {
		return Finding{"proxy", StatusLimited, "bound secrets and request rules do not work: " + err.Error(), fault.Fix(err)}
	}
	return Finding{"proxy", StatusOK, "cordon-proxy starts, for bound secrets and request rules", ""}
}

func probeRoute(more ...profiles.Flag) (route netns.Sockets, err error) {
	store, err := options.OpenState()
	if err != nil {
		return route, err
	}
	defer store.Close()
	dir, err := os.MkdirTemp("", "cordon-doctor-")
	if err != nil {
		return route, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	cmd := shell(":")
	if cmd.Workspace, err = filepath.EvalSymlinks(dir); err != nil {
		return route, err
	}
	cmd.Flags = []profiles.Flag{
		{Name: "net", Value: string(profiles.NetworkAllow)},
		{Name: "engine", Value: string(profiles.EngineNamespaces)},
		{Name: "timeout", Value: "1m"},
	}
	cmd.Flags = append(cmd.Flags, more...)
	result := cmd.Run()
	return result.Route, errors.Join(result.Err(), caches.Forget(store, cmd.Workspace))
}
