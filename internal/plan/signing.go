package plan

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/git/signing"
	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/internal/service"
	"github.com/cordon/cordon/internal/settings"
)

// signerScratch is the run's own folder for the files that ssh-keygen signs.
const signerScratch = "signer"

// checkSigning comes before the steps, which an engine with no sandbox does not take.
func (p *planner) checkSigning() error {
	if !p.profile.GitSign {
		return nil
	}
	return p.checkCanServe(signing.Feature)
}

// addSigning has git's signatures made outside. It follows addGit, and precedes addAliases since it hides the key.
func (p *planner) addSigning() error {
	if !p.profile.GitSign {
		return nil
	}
	signer, config, err := p.chooseSigner()
	if err != nil {
		return fmt.Errorf("%s: %w", signing.Feature, err)
	}
	signer.Dir, signer.InImage = guard.ScratchPath(p.StatePath, p.RunID, signerScratch), p.profile.Image != ""
	p.Scratch = append(p.Scratch, signerScratch)
	spec := service.Spec{Mode: signing.Mode, Feature: signing.Feature, Kind: "sign", Env: p.signerEnvironment(), Config: signer}
	if _, err := p.serve(spec); err != nil {
		return err
	}
	client, err := p.showCompanion(signing.Client, signing.Feature)
	if err != nil {
		return err
	}
	p.configureGit("commit.gpgsign=true", "push.gpgsign=false", "user.signingkey="+signer.Key)
	if !signer.SSH {
		p.configureGit("gpg.format=openpgp", "gpg.program="+client)
		return nil
	}
	p.configureGit("gpg.format=ssh", "gpg.ssh.program="+client)
	p.supplyAllowedSigners(config)
	return p.hidePrivateKey(signer.Key)
}

// chooseSigner goes by the settings that the user's git has in the workspace.
func (p *planner) chooseSigner() (*signing.Signer, signing.Settings, error) {
	program, err := p.hostProgram("git")
	if err != nil {
		return nil, nil, err
	}
	dir, repo := p.workspace, git.Enclosing(p.workspace)
	if p.Sealed.Detached {
		dir, repo = "/", nil
	} else if repo != nil {
		dir = repo.Worktree
	}
	env := append(p.signerEnvironment(), slices.DeleteFunc(slices.Clone(p.Host.Env), func(variable string) bool {
		return !strings.HasPrefix(variable, "GIT_CONFIG_")
	})...)
	listing := p.search(gitSettings, dir, func() [][]string {
		var text string
		text, err = signing.List(program, dir, env)
		return [][]string{{text}}
	})[0][0]
	if err != nil {
		return nil, nil, err
	}
	if repo == nil && !p.Sealed.Detached && strings.Contains(listing, "includeif.gitdir") {
		p.Warnings = append(p.Warnings, fault.New(
			signing.Feature+" has chosen the key without your includeIf settings, since the workspace is no repository",
			"run git init or git clone first, and start there"))
	}
	p.searched = true // an includeIf can depend on any file
	config := signing.Parse(listing, dir, func(file string, ofRepository bool) signing.Trust {
		return p.trustConfig(file, ofRepository, repo)
	})
	signer, err := signing.Choose(config, signing.Host{Getenv: p.GitUser().Getenv, Program: p.hostProgram, File: p.hostFile})
	if err == nil && !signer.SSH {
		// Its gpg.conf can name programs.
		err = p.refuseWithinReach(cmp.Or(getenv(p.Host.Env, "GNUPGHOME"), p.Home+"/.gnupg"))
	}
	return signer, config, err
}

// configureGit gives git settings that outrank all its files, in a sealed home or an image too.
func (p *planner) configureGit(settings ...string) {
	var words string
	for _, s := range settings {
		words += " '" + strings.ReplaceAll(s, "'", `'\''`) + "'"
	}
	p.gitParameters += words
	// To ForCaller this is no change of the plan's, as environment adds it to each caller's own value.
	p.Plan.Env, p.inherited = addGitParameters(p.Plan.Env, words), addGitParameters(p.inherited, words)
}

func addGitParameters(env []string, words string) []string {
	if words == "" {
		return env
	}
	return setenv(env, "GIT_CONFIG_PARAMETERS", strings.TrimSpace(getenv(env, "GIT_CONFIG_PARAMETERS")+words))
}

// supplyAllowedSigners lets git verify SSH signatures. These lists of public keys tend to lie in ~/.ssh.
func (p *planner) supplyAllowedSigners(config signing.Settings) {
	var keys, texts []string
	for _, key := range []string{"gpg.ssh.allowedsignersfile", "gpg.ssh.revocationfile"} {
		s := config.Last(key)
		if s.Value == "" {
			continue
		}
		file, err := p.hostFile(s.Value)
		if err != nil || s.Trust == signing.Writable {
			return // one list without the other would pass a revoked key
		}
		found := p.resolve(file)
		data, err := local.ReadFile(found.path, settings.MaxSize)
		if v, _ := p.tree.at(found.path); err != nil || v.granted == accessHidden || !signing.ListsPublicKeys(string(data)) {
			return
		}
		keys, texts = append(keys, key), append(texts, string(data))
	}
	for i, key := range keys {
		p.configureGit(key + "=" + p.supplyForService(key, texts[i]))
	}
}

// hidePrivateKey makes a credential of an SSH key, wherever it lies.
func (p *planner) hidePrivateKey(key string) error {
	private := strings.TrimSuffix(strings.TrimSuffix(key, "-cert.pub"), ".pub")
	if !path.IsAbs(private) || !p.resolve(private).file.IsRegular() || p.tree.credentialAt(p.resolve(private).path) != nil {
		return nil
	}
	return p.credential(private, false)
}

// hostFile returns the absolute path of a file that a git setting names, if no sandbox can have written it.
func (p *planner) hostFile(value string) (string, error) {
	file := p.GitUser().Path(value, p.workspace)
	if !p.resolve(file).file.IsRegular() {
		return "", fault.New("your git settings name "+file+", which is not a file", "correct them; git config --list --show-origin says where")
	}
	return file, p.refuseWithinReach(file)
}
