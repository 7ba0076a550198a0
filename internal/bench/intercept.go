package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/network/policy"
)

const secureServer = "192.0.2.1:8443"

// intercept measures what a bound secret costs, beside a host that is only allowed.
func intercept(s *scene) error {
	if err := addServerAddress(); err != nil {
		return err
	}
	certificate := s.dir + "/server.pem"
	env := []string{"KEY=sk-bench-0123456789abcdefghijklmnopqrstuv", "SSL_CERT_FILE=" + certificate}
	_, stop, err := s.begin(env, []string{s.dir + "/bin/bench-https", "serve", secureServer, certificate})
	if err != nil {
		return err
	}
	defer func() { _, _ = stop() }()
	plain := slices.Concat(cordon, []string{"--allow-host", secureServer, "--env", "KEY"})
	keyed := slices.Concat(cordon, []string{"--secret", "KEY@" + secureServer})

	// Allowing the storage hosts outright leaves the ci profile nothing to intercept.
	ci := slices.Concat(cordon, []string{"-p", "ci"})
	var storage []string
	for _, host := range redirectHosts() {
		storage = append(storage, "--allow-host", host)
	}
	launches := []contender{
		s.in(plain, nothing), s.in(keyed, nothing), s.in(cordon, []string{"--allow-request", "GET " + secureServer + "/*"}, nothing),
		s.in(ci, nothing), s.in(ci, storage, nothing),
	}
	for i := range launches {
		launches[i].env = env[:1]
	}
	t, err := s.race(200, launches...)
	if err != nil {
		return err
	}
	row("true with a bound secret / with --allow-host", t[1], t[0], "ms", "goal: at most 1.8")
	row("true with a request rule / with --allow-host", t[2], t[0], "ms", "goal: at most 1.8")
	row("true with -p ci / with nothing for it to intercept", t[3], t[4], "ms", "goal: near 1")

	for _, c := range []struct{ client, what, goal string }{
		{"request", "a request on an open connection", "goal: under 1 ms more"},
		{"stream", "the first byte of a stream", "goal: not held back"},
		{"download", "a 1 GiB download", ""},
		{"upload", "a 1 GiB upload", ""},
	} {
		client := []string{"bench-https", c.client, secureServer}
		ours, peak, err := s.timeClient(env, slices.Concat(keyed, client))
		theirs, _, plainErr := s.timeClient(env, slices.Concat(plain, client))
		if err := errors.Join(err, plainErr); err != nil {
			return err
		}
		row(c.what+": with a secret / only allowed", ours, theirs, "ms", c.goal)
		fact("    cordon-proxy's peak memory", fmt.Sprintf("%.1f MB", peak), "goal: flat")
	}
	return nil
}

func redirectHosts() (hosts []string) {
	registries, _ := policy.ParseRule("@registries") // it is well formed
	rules, _ := policy.Policy{Mode: policy.Allow, Allow: []policy.Rule{registries}}.Intercepted()
	for _, rule := range rules {
		hosts = append(hosts, rule.String())
	}
	return hosts
}

// timeClient returns what a client has measured, and the most memory that cordon-proxy has held, in MB.
func (s *scene) timeClient(env, args []string) (millis, peak float64, err error) {
	line, stop, err := s.begin(env, args)
	if err != nil {
		return 0, 0, err
	}
	peak, err = stop()
	millis, parseErr := strconv.ParseFloat(strings.TrimSpace(line), 64)
	return millis, peak, errors.Join(err, parseErr)
}

// begin starts a program that prints a line and then waits for the end of its input, which stop gives it.
func (s *scene) begin(env, args []string) (line string, stop func() (companionPeak float64, err error), err error) {
	cmd := s.command(s.workspace, args...)
	cmd.Env, cmd.Stderr = append(cmd.Env, env...), os.Stderr
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return "", nil, err
	}
	stop = func() (float64, error) {
		peak := companionPeak(cmd)
		return peak, errors.Join(stdin.Close(), cmd.Wait())
	}
	if line, err = bufio.NewReader(stdout).ReadString('\n'); err != nil {
		_, stopErr := stop()
		return "", nil, fmt.Errorf("%q: %w", args, errors.Join(err, stopErr))
	}
	return line, stop, nil
}

func companionPeak(supervisor *exec.Cmd) float64 {
	statuses, _ := filepath.Glob("/proc/[0-9]*/status") // the pattern is well formed
	for _, status := range statuses {
		name, _ := os.ReadFile(filepath.Dir(status) + "/comm") // a process that has ended has none
		if string(name) == "cordon-proxy\n" && field(status, "PPid:") == supervisor.Process.Pid {
			return float64(field(status, "VmHWM:")) * 1024 / 1e6
		}
	}
	return 0
}
