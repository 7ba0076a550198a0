package main

import (
	"fmt"
	"strings"
)

// scrubbing times output through a pipe, with secrets to look for and without.
// One line in a thousand of the log holds a secret.
func scrubbing(s *scene) error {
	const size = 256 << 20
	err := s.shell(s.workspace, fmt.Sprintf(`export DBUS_SESSION_BUS_ADDRESS=disabled:
		for i in $(seq 10); do echo "fake-$(echo $i | sha256sum | cut -c-40)" | cordon secret set KEY$i; done
		yes "$(seq -f '12:00:01 GET /files/%%g?for=fake 200 "found in the cache"' 999; echo "fake-$(echo 1 | sha256sum | cut -c-40)")" | head -c %[1]d >../log
		head -c %[1]d /dev/urandom | tee ../binary | base64 | head -c %[1]d >../base64
		cordon run --secret KEY1 head -1000 ../log | grep -c secret:KEY1`, size))
	defer func() { _ = s.shell(s.home, "rm -f log binary base64") }()
	if err != nil {
		return err
	}
	piped := func(line string) contender { return s.in([]string{"sh", "-c", line + " | cat >/dev/null"}) }
	var ten strings.Builder
	for i := range 10 {
		fmt.Fprintf(&ten, " --secret KEY%d", i+1)
	}
	for _, file := range []string{"log", "base64", "binary"} {
		show := " cat ../" + file
		t, err := s.race(5, piped(show), piped("cordon run --secret KEY1"+show), piped("cordon run"+ten.String()+show))
		if err != nil {
			return err
		}
		for i, count := range []string{"1 secret", "10 secrets"} {
			row("256 MiB of "+file+": scrubbed of "+count+" / cat", size/1e3/t[i+1], size/1e3/t[0], "MB/s", "goal: 200 MB/s, or at least 0.5")
		}
	}
	t, err := s.race(100, s.in(cordon, []string{"--secret", "KEY1"}, nothing), s.in(cordon, nothing))
	if err == nil {
		row("true: with --secret / without", t[0], t[1], "ms", "")
	}
	return err
}
