package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// userID is the ordinary user that everything is measured as. It needs no account.
const userID = 4242

// The 30 credentials that the fake home holds.
var (
	credentialDirs = strings.Fields(`.ssh .gnupg .aws .azure .kube .docker .oci .pki .mozilla .thunderbird .password-store
		.config/gcloud .config/gh .config/helm .config/rclone .config/op .config/chromium .config/google-chrome
		.local/share/keyrings .local/share/kwalletd`)
	credentialFiles = strings.Fields(`.netrc .npmrc .pypirc .pgpass .git-credentials .vault-token .bash_history .zsh_history .claude.json .my.cnf`)
)

// scene is a throw-away home with a git workspace in it.
type scene struct{ dir, home, workspace string }

func newScene() (*scene, error) {
	// Not under /tmp, which the sandboxes replace.
	dir, err := os.MkdirTemp("/srv", "cordon-bench-")
	if err != nil {
		return nil, err
	}
	s := &scene{dir, dir + "/home", dir + "/home/workspace"}
	self, err := os.Executable()
	if err != nil {
		return s, err
	}
	syscall.Umask(0o022)
	if err := errors.Join(os.CopyFS(dir+"/bin", os.DirFS(filepath.Dir(self))), os.Chmod(dir, 0o755), os.Chown(dir, userID, userID)); err != nil {
		return s, err
	}
	return s, s.shell(dir, fmt.Sprintf(`mkdir -p home/workspace home/Documents home/.config/editor; cd home
		mkdir -p %s; for f in %s .bashrc .profile .gitconfig; do echo >$f; done
		cd workspace; git init -q; seq 10 | xargs touch; git add .`, strings.Join(credentialDirs, " "), strings.Join(credentialFiles, " ")))
}

func (s *scene) remove() { _ = os.RemoveAll(s.dir) }

// command prepares a program to run as the user, in dir.
func (s *scene) command(dir string, args ...string) *exec.Cmd {
	if args[0] == "cordon" || args[0] == "bench" {
		args = append([]string{s.dir + "/bin/" + args[0]}, args[1:]...)
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + s.home, "PATH=" + os.Getenv("PATH") + ":" + s.dir + "/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: userID, Gid: userID}}
	return cmd
}

func output(cmd *exec.Cmd) (string, error) {
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%.200q: %w: %s", cmd.Args, err, out)
	}
	return string(out), nil
}

func (s *scene) shell(dir, script string) error {
	_, err := output(s.command(dir, "sh", "-ec", script))
	return err
}

// bubblewrap returns its command line, up to the command, for a read-only
// root, a writable workspace and the 30 credentials hidden.
func (s *scene) bubblewrap() []string {
	args := strings.Fields("bwrap --unshare-all --die-with-parent --new-session --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp")
	args = append(args, "--bind", s.workspace, s.workspace)
	for _, name := range credentialDirs {
		args = append(args, "--tmpfs", s.home+"/"+name)
	}
	for _, name := range credentialFiles {
		args = append(args, "--ro-bind", "/dev/null", s.home+"/"+name)
	}
	return args
}

// contender is one command line, and where it starts.
type contender struct {
	dir  string
	args []string
	// env is added to the variables that all get.
	env []string
	// before is a script that prepares each round. It is not timed.
	before string
}

func (s *scene) in(args ...[]string) contender {
	return contender{dir: s.workspace, args: slices.Concat(args...)}
}

// race runs the contenders in turn, so that noise falls on all alike, and
// returns each one's median in milliseconds. The first tenth is a warm-up.
func (s *scene) race(rounds int, contenders ...contender) ([]float64, error) {
	times := make([][]float64, len(contenders))
	warmUp := 1 + rounds/10
	for round := range warmUp + rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			if before := contenders[i].before; before != "" {
				if err := s.shell(contenders[i].dir, before); err != nil {
					return nil, err
				}
			}
			cmd := s.command(contenders[i].dir, contenders[i].args...)
			cmd.Env, cmd.Stderr = append(cmd.Env, contenders[i].env...), os.Stderr
			// The kernel is still taking the last one's namespaces down.
			time.Sleep(10 * time.Millisecond)
			start := time.Now()
			if err := cmd.Run(); err != nil {
				return nil, fmt.Errorf("%.200q: %w", cmd.Args, err)
			}
			if round >= warmUp {
				times[i] = append(times[i], time.Since(start).Seconds()*1000)
			}
		}
	}
	medians := make([]float64, len(times))
	for i := range times {
		medians[i] = median(times[i])
	}
	return medians, nil
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}
