package plan

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/git/signing"
	"github.com/cordon/cordon/profiles"
)

// This file keeps what a sandbox wrote away from the signer, which runs outside.

// signerVariables lead a signer to its agent and to the desktop, for a prompt. GPG_TTY is not among them:
// a prompt would share the terminal with the command, which could then be handed what is typed.
const signerVariables = `HOME USER LOGNAME LANG LANGUAGE LC_ALL LC_CTYPE LC_MESSAGES TZ GNUPGHOME SSH_AUTH_SOCK
	SSH_ASKPASS_REQUIRE PINENTRY_USER_DATA DISPLAY WAYLAND_DISPLAY XAUTHORITY DBUS_SESSION_BUS_ADDRESS XDG_RUNTIME_DIR
	XDG_SESSION_TYPE XDG_CURRENT_DESKTOP XDG_CONFIG_HOME WSL_INTEROP WSL_DISTRO_NAME QUBES_GPG_DOMAIN`

// signerCodeVariables name a program or a library.
const signerCodeVariables = "SSH_ASKPASS SSH_SK_HELPER SSH_SK_PROVIDER"

func (p *planner) signerEnvironment() []string {
	env := []string{"PATH=" + strings.Join(p.trustedPath(), ":")}
	for name := range strings.FieldsSeq(signerVariables + " " + signerCodeVariables) {
		value := getenv(p.Host.Env, name)
		isCode := slices.Contains(strings.Fields(signerCodeVariables), name)
		if value != "" && (!isCode || !strings.Contains(value, "/") || !p.withinReach(value)) {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// trustedPath returns the folders of the caller's PATH in which no sandbox can have put a program, and then the system's.
func (p *planner) trustedPath() []string {
	return slices.DeleteFunc(slices.Concat(p.callersPath(), programDirs), p.withinReach)
}

// hostProgram finds a program that is to run outside, by its name or its path.
func (p *planner) hostProgram(name string) (string, error) {
	candidates := []string{p.GitUser().Path(name, p.workspace)}
	if !strings.Contains(name, "/") {
		candidates = p.trustedPath()
		for i := range candidates {
			candidates[i] += "/" + name
		}
	}
	if i := slices.IndexFunc(candidates, isProgram); i >= 0 {
		return candidates[i], p.refuseWithinReach(candidates[i])
	}
	return "", fault.New(name+" is not installed, or only in a folder that a sandbox can write",
		"install it, or correct the program in your git settings")
}

func (p *planner) refuseWithinReach(spelled string) error {
	if p.withinReach(spelled) {
		return fault.New(spelled+" would be used outside the sandbox, and lies in a folder that a sandbox can write or once could",
			"move it out of that folder, and name it by an absolute path")
	}
	return nil
}

// withinReach reports whether this run or an earlier one could have written a path, or can change where it leads.
func (p *planner) withinReach(spelled string) bool {
	if !path.IsAbs(spelled) {
		return true
	}
	found := p.resolve(spelled)
	steps := append(slices.Clip(found.links), found.path)
	// A folder that ".." leads out of can become a link, if the one that holds it is writable.
	for _, folder := range p.foldersLeft(spelled) {
		steps = append(steps, path.Dir(folder))
	}
	return slices.ContainsFunc(steps, p.couldBeWritten)
}

// couldBeWritten takes a resolved path.
func (p *planner) couldBeWritten(hostPath string) bool {
	if p.isGuardedKey(hostPath) {
		return false
	}
	return p.isHostile(hostPath) || p.earlierRoot(hostPath) != "" || p.isRecordedWritable(hostPath) || fsat.Within(hostPath, p.StatePath)
}

// isGuardedKey reports whether a path is part of ~/.ssh or ~/.gnupg. Every run hides those and fixes the links that lead
// to them, even in a folder of dotfiles. Only --expose in a writable root lets a command write there.
func (p *planner) isGuardedKey(hostPath string) bool {
	for _, name := range []string{"/.ssh", "/.gnupg"} {
		folder := p.resolve(p.Home + name)
		if slices.Contains(folder.links, hostPath) {
			return true
		}
		if fsat.Within(hostPath, folder.path) {
			v, _ := p.tree.at(hostPath)
			return v.credential != nil || !p.writable(hostPath)
		}
	}
	return false
}

// trustConfig judges one of git's config files. repo is the workspace's, or nil.
func (p *planner) trustConfig(file string, ofRepository bool, repo *git.Repo) signing.Trust {
	found := p.resolve(file)
	inGitDir := repo != nil && repo.Confirmed && fsat.Within(found.path, repo.Common)
	// The file has been read already, so it does not matter where its path may lead later.
	steps := append(slices.Clip(found.links), found.path)
	isHostile := slices.ContainsFunc(steps, p.isHostile)
	v, _ := p.tree.at(found.path)
	switch {
	case !inGitDir && ofRepository && (!path.IsAbs(file) || slices.ContainsFunc(steps, p.couldBeWritten)):
		return signing.Writable // a checkout can change it, and so can a run in another project
	case !inGitDir && !isHostile:
		return signing.OutOfReach // every run protects the user's own, wherever they are linked to
	case p.profile.Git == profiles.GitWrite, v.access() == accessWrite && !v.git:
		return signing.Writable
	}
	return signing.Guarded
}
