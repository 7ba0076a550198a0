package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// debianRoot is what scripts/debian-root makes.
const debianRoot = "/var/cache/cordon-dev/debian-root.tar"

// image times launches in a home on a Debian root, and on that root with 200,000 more files.
func image(s *scene) error {
	defer func() { _ = s.shell(s.home, "cordon home remove small large; cordon image remove debian large") }()
	if err := s.shell(s.dir, `cordon image import `+debianRoot+` debian
		mkdir more; for d in $(seq 200); do mkdir more/$d; (cd more/$d; seq 1000 | xargs touch); done
		cp `+debianRoot+` large.tar; tar -rf large.tar more; cordon image import large.tar large; rm -r more large.tar
		for pair in small:debian large:large; do cordon --home ${pair%:*} --image ${pair#*:} -- touch /usr/installed; done; sync -f .`); err != nil {
		return err
	}
	runc, err := s.runc()
	if err != nil {
		return err
	}
	small, large := strings.Fields("--home small --image debian"), strings.Fields("--home large --image large")
	t, err := s.race(150, s.in(cordon, nothing), s.in(cordon, small, nothing), s.in(cordon, large, nothing),
		s.in(cordon, small, []string{"--net", "none"}, nothing), s.in(cordon, []string{"--net", "open"}, nothing), s.in(runc))
	if err != nil {
		return err
	}
	row("true: a home and an image / a default launch", t[1], t[0], "ms", "goal: at most 1.5")
	row("true: the same, both with no network", t[3], t[0], "ms", "goal: at most 1.5")
	row("true: the same, both with an open network", t[1], t[4], "ms", "goal: at most 1.5")
	row("true: on an image with 200,000 more files / without", t[2], t[1], "ms", "goal: the same")
	row("true: runc on the same root, with no network / a home and an image", t[5], t[1], "ms", "goal: at least 2")

	var firsts []float64
	for i := range 21 {
		start := time.Now()
		if _, err := output(s.command(s.workspace, "cordon", "--home", "new"+strconv.Itoa(i), "--image", "large", "--", "true")); err != nil {
			return err
		}
		firsts = append(firsts, time.Since(start).Seconds()*1000)
	}
	row("true: the first run in a new home on the large image / a later one", median(firsts), t[2], "ms", "")
	held, err := output(s.command(s.home, "sh", "-ec", `find "$(cordon home path new0)/.." -name work -prune -o -type f -printf '%s\n' | awk '{ n += $1 } END { print n }'`))
	fact("bytes in the files of a new home", strings.TrimSpace(held), "goal: nothing copied")
	return errors.Join(err, s.shell(s.home, "cordon home remove $(seq -f new%g 0 20)"))
}

// runc makes runc's own rootless bundle for the files of the image debian, and returns its command line.
func (s *scene) runc() ([]string, error) {
	bundle := s.dir + "/bundle"
	if err := s.shell(s.dir, "mkdir -p bundle/root; cd bundle; runc spec --rootless; tar -C root --exclude='./dev/*' -xf "+debianRoot); err != nil {
		return nil, err
	}
	path := filepath.Join(bundle, "config.json")
	text, err := os.ReadFile(path)
	var spec specs.Spec
	if err = errors.Join(err, json.Unmarshal(text, &spec)); err != nil {
		return nil, fmt.Errorf("read runc's bundle: %w", err)
	}
	spec.Root.Path, spec.Process.Terminal, spec.Process.Args = "root", false, []string{"true"}
	spec.Linux.Namespaces = append(spec.Linux.Namespaces, specs.LinuxNamespace{Type: specs.NetworkNamespace})
	if text, err = json.Marshal(spec); err == nil {
		err = os.WriteFile(path, text, 0o644)
	}
	return []string{"runc", "--root", bundle + "/state", "run", "--bundle", bundle, "bench"}, err
}
