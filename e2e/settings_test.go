//go:build e2e

package e2e

import (
	"slices"
	"testing"
)

// settingsViews are the ways in which a command may see the home. The last has no mounts.
var settingsViews = [][]string{
	nil,
	{"-p", "read-only"},
	{"-p", "ci"},
	{"--writes", "watched"},
	{"--read", "~"},
	{"-p", "~/old.json"},
	withoutMounts,
}

var withoutMounts = []string{"--engine", "landlock", "--waive", "files,protect,metadata,private-tmp,private-proc,host-sockets,kill-tree"}

func (w *world) writeOldView() {
	w.write("~/old.json", `{"extends": "workspace-write", "filesystem": {"unlisted": "read"}}`)
}

func TestSettingsOfGitLoseTheirSecrets(t *testing.T) {
	asEach(t, func(w *world) {
		w.writeOldView()
		w.host("git init -q; touch a.log b.tmp c.txt")
		// As Stow links them.
		w.write("~/dotfiles/git/.gitconfig", "\ufeff# old token = hunter2\r\n[user]\r\n\tname = Me\r\n"+
			"[url \"https://me:hunter2@git.test/\"]\r\n\tinsteadOf = corp:\r\n[core]\r\n\texcludesFile = ~/.ignored\r\n"+
			"[includeIf \"gitdir:~/ws/\"]\r\n\tpath = .config/work\r\n[include]\r\n\tpath = ~/.ssh/more")
		w.write("~/dotfiles/git/.ignored", "*.log\n")
		w.write("~/.config/work", "[user]\n\temail = me@corp.test\n[http]\n\textraHeader = Private-Token: hunter2\n")
		w.write("~/.config/git/config", "[core]\n\tabbrev = 9\n")
		w.write("~/.ssh/more", "[user]\n\tname = hunter2\n")
		w.host("cd; ln -sf dotfiles/git/.gitconfig dotfiles/git/.ignored .")
		script := `git config user.name; git config user.email; git config core.abbrev; git ls-remote --get-url corp:x
			git status --short; git config -l >&2; ` + w.inRealHome("cat ~/.gitconfig ~/dotfiles/git/.gitconfig ~/.config/work >&2; true")
		for _, flags := range settingsViews {
			w.inside(script, flags...).succeeds().lacks("hunter2").prints("Me\nme@corp.test\n9\nhttps://git.test/x\n?? b.tmp\n?? c.txt\n")
		}
		w.inside("git ls-remote --get-url corp:x", "--expose", "~/.gitconfig").succeeds().shows("hunter2")
		w.inside("cat ~/.config/work", "--expose", "~/.config/work").succeeds().shows("hunter2")
		for _, engine := range [][]string{nil, withoutMounts} {
			w.inside("git config user.name; git config core.abbrev", slices.Concat(engine, []string{"--hide", "~/.gitconfig"})...).succeeds().prints("9\n")
		}
		// The profile drops the variable.
		w.env = append(w.env, "GIT_CONFIG_GLOBAL="+w.path("~/.config/moved"))
		w.write("~/.config/moved", "[include]\n\tpath = work\n")
		w.inside("git config -l", "-p", "ci").succeeds().shows("me@corp.test").lacks("hunter2").lacks("user.name")
	})
}

func TestSettingsThatNameWhatIsOutOfSight(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/hooks/pre-commit", "#!/bin/sh\necho checked >&2\n")
		w.write("~/.config/git/ignore", "*.log\n")
		w.host(`chmod +x ~/hooks/pre-commit; git init -q; touch a a.log
			git config --global core.hooksPath ~/hooks; git config --global commit.gpgSign true`)
		w.inside("git add -A && git commit -qm one && git ls-files", "--git", "commit").exits(0).says("checked").says("--git-sign").prints("a\n")
		w.mkdir("~/.gnupg")
		w.inside("git config commit.gpgSign", "--expose", "~/.gnupg").succeeds().prints("true\n")

		w.write("~/hooks/post-commit", "#!/bin/sh\nnotify --token hunter2\n")
		w.inside("cat ~/hooks/*").fails().lacks("hunter2").says("left out " + w.path("~/hooks")).says("--expose")
	})
}

func TestSettingsThatASandboxWroteShowNothing(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/other/notes", "[private]\n\tnote = mine\n")
		names := "[include]\n\tpath = ~/other/notes\n[core]\n\texcludesFile = ~/other/notes\n[user]\n\tname = Project\n"
		w.write("shared.gitconfig", names)
		w.host("git init -q; git config include.path ~/other/notes; git config --global include.path ~/ws/shared.gitconfig")
		const script = "git config --global --includes user.name; cat ~/other/notes"
		w.inside(script).fails().prints("Project\n")

		w.host("ln -s ~/other/notes link; git config --global include.path ~/ws/link")
		w.inside(script).fails().lacks("mine")
		w.inside("cat ~/other/notes", "--env", "GIT_CONFIG_GLOBAL="+w.path("link")).fails().lacks("mine")

		// A run in the folder of dotfiles can edit what is linked from there.
		w.write("~/dotfiles/condarc", "ssl_verify: ~/other/notes\nchannels: [https://conda.test/a]\n")
		w.host("ln -s dotfiles/condarc ~/.condarc")
		w.inside(script).succeeds().shows("mine")
		w.cordon("check", "-p", "ci", "connect", "conda.test").succeeds()
		w.inside("true", "-w", w.path("~/dotfiles")).succeeds()
		w.cordon("check", "-p", "ci", "connect", "conda.test").exits(1)
		w.inside(script).fails().lacks("mine")
	})
}

func TestSettingsThatCannotBeParsedAreLeftOut(t *testing.T) {
	asEach(t, func(w *world) {
		w.writeOldView()
		w.write("~/.cargo/config.toml", "[registry]\ntoken = hunter2\n")
		for _, flags := range settingsViews {
			w.inside(w.inRealHome("cat ~/.cargo/config.toml; true"), flags...).exits(0).lacks("hunter2").
				says(w.path("~/.cargo/config.toml")).says("line 2").says("--expose")
		}
		w.inside("cat ~/.cargo/config.toml", "--expose", "~/.cargo/config.toml").succeeds().shows("hunter2")
	})
}

func TestSettingsStayCopiesWhenTheHostReplacesThem(t *testing.T) {
	asEach(t, func(w *world) {
		w.writeOldView()
		w.host("git config --global github.token hunter2")
		for _, flags := range [][]string{nil, {"-p", "~/old.json"}} {
			p := w.start(w.sandbox("echo ready; until test -e go; do sleep 0.01; done; rm go; cat ~/.gitconfig", flags...))
			p.await("ready")
			w.host("git config --global --add a.b c; touch go")
			p.wait().succeeds().shows("name = Test").lacks("hunter2")
		}
	})
}

func TestCheckSaysThatSettingsAreACopy(t *testing.T) {
	asEach(t, func(w *world) {
		npmrc := w.path("~/.npmrc")
		w.write(npmrc, "//a.test/:_authToken=hunter2\n")
		w.cordon("check", "read", npmrc).succeeds().shows("copy without its secrets").shows("--expose " + npmrc)
		w.cordon("check", "--expose", npmrc, "read", npmrc).succeeds().lacks("copy")
		w.cordon("check", "write", npmrc).exits(1)
		w.inside("echo x >>~/.npmrc").fails()
	})
}

func TestToolSettingsHoldForRealClients(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.write("~/.npmrc", "ignore-scripts=true\n@corp:registry=https://npm.test/\n//npm.test/:_authToken=hunter2\n"+
		"cache="+w.dir+"/cache\nupdate-notifier=false\n")
	w.write("package.json", `{"scripts": {"postinstall": "echo the script ran"}}`)
	w.write("~/.config/pip/pip.conf", "[global]\nindex-url = https://me:hunter2@pip.test/simple\n")
	w.write("~/.config/go/env", "GOPROXY=https://me:hunter2@go.test,direct\n")
	script := `npm install --no-audit >&2; npm config get @corp:registry
		python3 -m pip config list | grep -o 'https.*simple'; go env GOPROXY
		` + w.inRealHome("cat ~/.npmrc ~/.config/pip/pip.conf ~/.config/go/env >&2; true")
	for _, flags := range [][]string{nil, withoutMounts} {
		w.inside(script, flags...).
			succeeds().lacks("hunter2").lacks("the script ran").
			prints("https://npm.test/\nhttps://pip.test/simple\nhttps://go.test,direct\n")
	}
	w.inside("npm install --no-audit", "--hide", "~/.npmrc").succeeds().shows("the script ran")
}

func TestSettingsOfTheSystemLoseTheirSecrets(t *testing.T) {
	online(t, func(w *netWorld) {
		w.replace("/etc/gitconfig", "[core]\n\tabbrev = 9\n[http]\n\textraHeader = Job-Token: hunter2\n")
		w.replace("/etc/pip.conf", "# as it is\n[global]\nretries = 2\n")
		w.write("~/node/bin/node", "")
		w.write("~/node/etc/npmrc", "fund=false\n_auth=hunter2\n")
		w.env = append(w.env, "PATH="+bin+":/usr/bin:/bin:"+w.path("~/node/bin"))
		const script = `git config core.abbrev; head -1 /etc/pip.conf; grep fund "${npm_config_globalconfig:-$HOME/node/etc/npmrc}"
			cat /etc/gitconfig ~/node/etc/npmrc >&2; true`
		for _, flags := range [][]string{nil, {"--read", "~/node"}, withoutMounts} {
			w.inside(script, flags...).succeeds().lacks("hunter2").prints("9\n# as it is\nfund=false\n")
		}
		w.inside("git config -l; cat /etc/gitconfig", "--home", "sealed").succeeds().shows("abbrev").lacks("hunter2")
		w.inside("git config -l", "--expose", "/etc/gitconfig").succeeds().shows("hunter2")
	})
}

func TestSettingsInASessionFollowTheHost(t *testing.T) {
	asEach(t, func(w *world) {
		w.initWithSecrets()
		w.host("git config --global github.token hunter2")
		for name, flags := range map[string][]string{"mounts": {"--git", "commit"}, "none": withoutMounts} {
			s := w.namedSession(name)
			s.run("git config --global -l", flags...).succeeds().lacks("hunter2").lacks(name)
			w.host("git config --global a.b " + name)
			s.run("git config --global -l", flags...).succeeds().lacks("hunter2").shows("a.b=" + name)
		}
		s := w.namedSession("mounts")
		for _, name := range []string{"One", "Two"} {
			s.run("git config user.name "+name+" && git config -l", "--git", "commit").succeeds().lacks("hunter2").shows(name)
		}
		w.host("git config -l --local").shows("Two").shows("me:hunter2@")
	})
}

func TestSettingsInASessionGoByEachCommandsVariables(t *testing.T) {
	asEach(t, func(w *world) {
		w.letSee("~/tool")
		w.write("~/.npmrc", "//a.test/:_authToken=${NPM_TOKEN}\n")
		w.write("~/tool/npmrc", "fund=false\n//a.test/:_authToken=hunter2\n")
		w.env = append(w.env, "NPM_TOKEN=fake-value")
		w.namedSession("without").run("cat ~/.npmrc").succeeds().lacks("NPM_TOKEN")
		s := w.namedSession("s")
		s.run("cat ~/.npmrc ~/tool/npmrc", "--env", "NPM_TOKEN").succeeds().shows("${NPM_TOKEN}").shows("hunter2")
		w.env = append(w.env, "npm_config_userconfig="+w.path("~/tool/npmrc"))
		s.run("cat ~/tool/npmrc").succeeds().shows("fund=false").lacks("hunter2")
	})
}

func TestHooksThatLookForSecretsStillRun(t *testing.T) {
	asEach(t, func(w *world) {
		w.seedRepo()
		w.installScript("~/.hooks/pre-commit", `key=$(git branch --show-current); ! git diff --cached | grep "BEGIN PRIVATE KEY-----"`)
		w.host("git config --global core.hooksPath ~/.hooks")
		w.write("key", fakePrivateKey)
		w.committing("git add key; git commit -qm key").fails().says("BEGIN PRIVATE KEY").lacks("cordon:")
		w.installScript("~/.hooks/post-commit", "notify --password hunter2")
		w.committing("git commit -qm key").exits(0).says("post-commit may hold a secret")
	})
}

func TestTrackedSettingsWithNoSecretAreUnchangedForGit(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("npmrc", "# mine\nignore-scripts=true\n")
		w.host(`ln -s "$PWD/npmrc" ~/.npmrc; git init -q; git add .; git commit -qm a`)
		w.inside("git status --short; git diff; cat ~/.npmrc").succeeds().prints("# mine\nignore-scripts=true\n")
		w.write("npmrc", "//a.test/:_authToken=hunter2\n")
		w.inside("git diff; cat npmrc ~/.npmrc").lacks("hunter2")
	})
}
