//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

// containerWaivers are those of the profile container, in the order of a refusal.
var containerWaivers = []string{"private-tmp", "private-proc", "kill-tree"}

func TestInARealContainer(t *testing.T) {
	asEach(t, func(w *world) {
		c := newContainer(w)
		c.isAsDockerMakesIt()
		c.namesTheProfile()
		c.keepsItsPromises()
		c.commitsAndUndoes()
	})
}

func TestProgramsInARealContainer(t *testing.T) {
	asEach(t, func(w *world) {
		c := newContainer(w)
		c.runsAnAgent()
		c.runsEverydayPrograms()
	})
}

func TestNetworkInARealContainer(t *testing.T) {
	asEach(t, func(w *world) { newContainer(w).keepsAKeyOutside() })
}

func (c *container) isAsDockerMakesIt() {
	const script = "probe copy-descriptor && echo getfd; unshare -U true && echo namespace; :"
	c.host(script).prints("getfd\nnamespace\n")
	c.sh(script + `; stat -f -c %T /; grep -E '^(CapBnd|Seccomp):' /proc/self/status; grep -c ' /proc/sys ' /proc/mounts`).
		prints("overlayfs\nCapBnd:\t00000000a80425fb\nSeccomp:\t2\n1\n")
}

func (c *container) namesTheProfile() {
	waive := "--waive " + strings.Join(containerWaivers, ",")
	c.sh("cordon -- echo ran").refuses("a seccomp filter forbids it").prints("").
		says("--security-opt").says("fix: -p container, or with any profile " + waive + "\n")
	c.sh("cordon -p ci -- echo unwaived; cordon -p ci " + waive + " -- echo ran").
		exits(0).prints("ran\n").says("the profile container waives\ncordon: fix: " + waive + "\n")
}

// keepsItsPromises tries to break each. The control is the same script with no sandbox.
func (c *container) keepsItsPromises() {
	breaches := [][2]string{
		{"files", `echo x >>~/shown/file || mkdir ~/shown/made || truncate -s0 ~/shown/file`},
		{"metadata", `chmod 755 ~/shown/file || touch -d 2001-01-01 ~/shown/file`},
		{"credentials", `cat ~/.ssh/id_test || printenv FAKE_TOKEN`},
		{"protect", `echo x >.git/hooks/pre-commit || echo x >>.git/config || echo x >.envrc || mv .git moved`},
		{"hide", `cat secret/key || cat ~/unlisted`},
		{"read-only", `echo x >>frozen`},
		{"host-sockets", `probe reach-socket /run/daemon`},
		{"network", webGet + "http://api.test || " + webGet + publicIPv4},
		{"seccomp", `probe pass-filter`},
		{"memory", `grep -a FAKE_TOKE[N] /proc/1/environ`},
	}
	script, all := "echo x >made || exit\n", ""
	for _, breach := range breaches {
		script += fmt.Sprintf("(%s) >/dev/null 2>&1 && echo %s\n", breach[1], breach[0])
		all += breach[0] + "\n"
	}
	script = strings.ReplaceAll(script, "~", c.innerHome) + ":" // a sandbox has another HOME
	c.hostSocket(c.dir + "/daemon")
	before := *c.spec.Process
	c.spec.Process.Env = append(slices.Clip(before.Env), "FAKE_TOKEN=fake")
	c.bind("/run/daemon", c.dir+"/daemon")
	c.sh(`set -e; git init -q; mkdir secret ~/shown ~/.ssh; echo x | tee secret/key frozen ~/shown/file ~/unlisted ~/.ssh/id_test`).exits(0)
	o := c.sh(`cordon run -p container --read ~/shown --hide secret --protect frozen --json -c "$1"`, script).exits(0)
	result := o.decodeResult(o.stdout)
	o.check(result.Stdout == "" && c.exists("made"), "no promise broken")
	o.check(result.Enforced.Engine == "landlock" && slices.Equal(result.Enforced.Waived, containerWaivers), "those waivers alone")
	c.sh(script + "; rm -r .git/hooks/pre-commit secret frozen made").exits(0).prints(all)
	*c.spec.Process = before

	// The pipe ends only when the last process that holds it has.
	c.sh(`mkfifo /tmp/out; cordon -p container -c 'setsid sleep 999 & echo ready; wait' >/tmp/out &
		{ read -r line; kill -9 $!; cat; echo "$line"; } </tmp/out; rm /tmp/out`).exits(0).prints("ready\n")
}

func (c *container) commitsAndUndoes() {
	c.sh(`cordon -p container --git commit -c "$1"; git log --format=%s; git fsck; ls .git/hooks/pre-commit
		cordon -p container --undoable -c 'echo second >file; mkdir new'; cat file; cordon undo >&2; cat file; ls`,
		"echo first >file && git add file && git commit -qm made; echo x >.git/hooks/pre-commit").
		prints("made\nsecond\nfirst\nfile\n")
}

func (c *container) keepsAKeyOutside() {
	c.received()
	o := c.sh(`printf %s `+boundKey+` | cordon secret set KEY >&2; cordon -p container --secret KEY@api.test -c "$1"`,
		`echo "$KEY"; `+sendKey+"https://api.test/ && ! "+sendKey+"https://second.test/ && ! curl -sS --noproxy '*' "+secondIPv4)
	o.exits(0).standIn()
	c.gotCredentials("api.test " + boundKey)
}

func (c *container) runsAnAgent() {
	c.must(os.WriteFile(c.root+"/usr/bin/codex", []byte("#!/bin/sh\necho ran; env | grep fake-key; :"), 0o755))
	c.sh("OPENAI_API_KEY=sk-fake-key-0123456789 cordon agent codex").exits(0).prints("ran\n").
		says("without these promises: " + strings.Join(containerWaivers, ", "))
}

func (c *container) runsEverydayPrograms() {
	c.write("pool.py", "import multiprocessing\nwith multiprocessing.Pool(2) as pool: print(pool.map(abs, [-1, -2]))\n")
	c.sh(`echo theirs >/tmp/other; cordon -p container -c "$1"; ls /tmp/own`,
		`echo mine >/tmp/own; cat /tmp/own /tmp/other; python3 -S pool.py; script -qec 'tty -s && echo terminal' /dev/null </dev/null`).
		prints("mine\n[1, 2]\nterminal\r\n")
}

// As under the "restricted" Pod Security Standard, or docker run --read-only --cap-drop ALL --user UID. The image knows
// no such user, so the home is /. cordon is pid 1.
func TestRestrictedInARealContainer(t *testing.T) {
	t.Parallel()
	c := newContainer(newWorld(t, userID))
	c.must(os.WriteFile(c.root+"/etc/passwd", []byte("root:x:0:0::/root:/bin/sh\n"), 0o644))
	c.spec.Root.Readonly, c.spec.Process.NoNewPrivileges, c.spec.Process.Env[0] = true, true, "HOME=/"
	c.setCapabilities(nil)
	c.mkdir(c.dir + "/tmp")
	c.bind("/tmp", c.dir+"/tmp")
	const script = `echo x >made && mktemp >&2 && ! echo x >.envrc && ` + webGet + `http://api.test
		(sleep 999 &); exit 3`
	c.sh(`exec cordon -p container --allow-host api.test -c "$1"`, script).exits(3).shows("GET api.test /")
	// docker stop
	c.sh(`mkfifo ready; (read -r _ <ready; kill -TERM 1) &
		exec cordon -p container -c 'trap "exit 7" TERM; echo >ready; sleep 999 & wait'`).exits(7)
}

// Kubernetes starts a pod with no seccomp profile unless one is asked for.
func TestWithNoFilterInARealContainer(t *testing.T) {
	asEach(t, func(w *world) {
		c := newContainer(w)
		c.spec.Linux.Seccomp = nil
		c.sh("cordon -- echo ran").refuses("partly covered").prints("")
		o := c.inside("touch made", "--json").exits(0)
		enforced := o.decodeResult(o.stdout).Enforced
		o.check(enforced.Engine == "namespaces" && slices.Equal(enforced.Waived, []string{"private-proc"}), "one waiver used")
		if w.uid == 0 {
			c.host(fmt.Sprintf("chown -R %d:%[1]d .", otherID))
			c.inside("touch more").refuses("idmapped mount").says("-p container --engine landlock")
			c.inside("touch more", "--engine", "landlock").exits(0)
		}
	})
}

// A bind-mounted workspace belongs to the user of the container's host.
func TestRootInAnotherUsersWorkspaceInARealContainer(t *testing.T) {
	t.Parallel()
	c := newContainer(newWorld(t, 0))
	c.write("dir/file", "old\n")
	c.write(".envrc", "")
	c.write(c.dir+"/data/file", "")
	c.bind("/data", c.dir+"/data")
	c.host(fmt.Sprintf("chown -R %d:%[1]d . %s/data", otherID, c.dir))
	const outside = "chmod 666 /data/file || echo x >/data/file || ln /data/file linked || echo x >.envrc"
	c.inside(`set -e; echo new >>dir/file; chmod 755 dir/file; mv dir moved; mkdir made; probe open-unnamed .; cat moved/file
		grep CapEff /proc/self/status; `+outside, "--read", "/data", "--undoable").
		fails().prints("old\nnew\nCapEff:\t0000000000000000\n")
	c.sh("cordon undo >&2; cat dir/file; stat -c %u dir/file; cordon check -p container write dir/file >&2 && (" + outside + ")").
		exits(0).prints(fmt.Sprintf("old\n%d\n", otherID))

	fix := fmt.Sprintf("--user %d:%[1]d", otherID)
	c.must(os.Chmod(c.ws, 0o750))
	c.inside("echo ran").refuses("other users cannot read it").says(fix).prints("")
	c.must(os.Chmod(c.ws, 0o755))
	c.setCapabilities(nil)
	c.inside("echo ran").refuses("lacks CAP_DAC_OVERRIDE").says(fix).prints("")
}
