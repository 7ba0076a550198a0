package plan

// Group is some paths of one kind. docs/files.md is checked against the lists.
// In a path, ~ is the home and $NAME is a variable; an XDG one has its default too.
type Group struct {
	Name  string
	Paths []string
}

// Credentials are hidden unless exposed.
var Credentials = []Group{
	{"SSH and GnuPG", []string{"~/.ssh", "~/.gnupg", "$GNUPGHOME", "~/.pki", "$XDG_CONFIG_HOME/sops", "$XDG_CONFIG_HOME/age", "~/.minisign"}},
	{"Cloud CLIs", []string{
		"~/.aws", "$AWS_SHARED_CREDENTIALS_FILE", "$AWS_CONFIG_FILE", "$AWS_WEB_IDENTITY_TOKEN_FILE", "~/.azure", "$AZURE_CONFIG_DIR",
		"$XDG_CONFIG_HOME/gcloud", "$CLOUDSDK_CONFIG", "$GOOGLE_APPLICATION_CREDENTIALS", "~/.boto", "~/.gsutil", "~/.s3cfg", "~/.oci",
		"~/.aliyun", "$XDG_CONFIG_HOME/doctl", "$XDG_CONFIG_HOME/hcloud", "$XDG_CONFIG_HOME/rclone", "$XDG_CONFIG_HOME/openstack",
		"$XDG_CONFIG_HOME/.wrangler", "$XDG_CONFIG_HOME/netlify", "$XDG_CONFIG_HOME/configstore", "$XDG_DATA_HOME/com.vercel.cli",
		"~/.fly/config.yml", "~/.cloudflared", "~/.terraformrc", "~/.terraform.d/credentials.tfrc.json", "~/.pulumi/credentials.json",
		"~/.vault-token", "~/.databrickscfg",
	}},
	{"Containers", []string{
		"~/.docker", "$DOCKER_CONFIG", "~/.dockercfg", "~/.kube", "$KUBECONFIG", "~/.minikube", "$XDG_CONFIG_HOME/containers/auth.json",
		"$REGISTRY_AUTH_FILE", "$XDG_CONFIG_HOME/helm", "/run/secrets",
	}},
	{"Git and netrc", []string{
		"~/.git-credentials", "$XDG_CONFIG_HOME/git/credentials", "~/.git-credential-cache", "$XDG_CONFIG_HOME/gh", "$GH_CONFIG_DIR",
		"$XDG_CONFIG_HOME/glab-cli", "$XDG_CONFIG_HOME/hub", "~/.gcm", "~/.subversion/auth", "~/.netrc", "$NETRC", "~/.authinfo",
	}},
	{"Registry tokens", []string{
		"~/.npmrc", "$NPM_CONFIG_USERCONFIG", "~/.yarnrc", "~/.yarnrc.yml", "~/.bunfig.toml", "$XDG_CONFIG_HOME/pnpm/rc", "~/.pypirc",
		"~/.pip/pip.conf", "$XDG_CONFIG_HOME/pip/pip.conf", "$XDG_CONFIG_HOME/pypoetry/auth.toml", "$XDG_DATA_HOME/uv/credentials",
		"~/.cargo/credentials", "~/.cargo/credentials.toml", "$CARGO_HOME/credentials", "$CARGO_HOME/credentials.toml",
		"~/.gem/credentials", "$XDG_DATA_HOME/gem/credentials", "~/.bundle/config", "~/.m2/settings.xml", "~/.m2/settings-security.xml",
		"~/.gradle/gradle.properties", "$GRADLE_USER_HOME/gradle.properties", "~/.nuget/NuGet", "~/.composer/auth.json",
		"$XDG_CONFIG_HOME/composer/auth.json", "~/.huggingface", "$XDG_CACHE_HOME/huggingface/token",
		"$XDG_CACHE_HOME/huggingface/stored_tokens", "$HF_HOME/token", "~/.kaggle",
	}},
	{"Databases", []string{"~/.pgpass", "$PGPASSFILE", "~/.pg_service.conf", "~/.my.cnf", "~/.mylogin.cnf"}},
	{"Keyrings and password managers", []string{
		"$XDG_DATA_HOME/keyrings", "$XDG_DATA_HOME/kwalletd", "$XDG_DATA_HOME/python_keyring", "~/.password-store", "$PASSWORD_STORE_DIR",
		"$XDG_DATA_HOME/gopass", "$XDG_CONFIG_HOME/op", "$XDG_CONFIG_HOME/1Password", "~/.1password", "$XDG_CONFIG_HOME/Bitwarden",
		"$XDG_CONFIG_HOME/Bitwarden CLI", "$XDG_CONFIG_HOME/keepassxc", "~/.Xauthority", "$XAUTHORITY",
	}},
	{"Browsers, mail and chat", []string{
		"~/.mozilla", "$XDG_CONFIG_HOME/mozilla", "~/.librewolf", "$XDG_CONFIG_HOME/google-chrome", "$XDG_CONFIG_HOME/chromium",
		"$CHROME_CONFIG_HOME/google-chrome", "$CHROME_CONFIG_HOME/chromium", "$XDG_CONFIG_HOME/BraveSoftware", "$XDG_CONFIG_HOME/microsoft-edge", "$XDG_CONFIG_HOME/vivaldi", "$XDG_CONFIG_HOME/opera",
		"$XDG_CACHE_HOME/mozilla", "$XDG_CACHE_HOME/google-chrome", "$XDG_CACHE_HOME/chromium", "~/.var/app", "~/snap/firefox",
		"~/snap/chromium", "~/snap/thunderbird", "~/.thunderbird", "$XDG_DATA_HOME/evolution", "~/.msmtprc", "~/.mbsyncrc",
		"$XDG_CONFIG_HOME/Slack", "$XDG_CONFIG_HOME/discord", "$XDG_CONFIG_HOME/Signal",
	}},
	{"Histories", []string{
		"~/.bash_history", "~/.zsh_history", "~/.zhistory", "~/.histfile", "~/.sh_history", "~/.history", "$HISTFILE",
		"$XDG_DATA_HOME/fish/fish_history", "$XDG_DATA_HOME/atuin", "~/.python_history", "~/.node_repl_history", "~/.psql_history",
		"~/.mysql_history", "~/.sqlite_history", "~/.rediscli_history", "~/.viminfo",
	}},
	{"Coding agents' logins", []string{
		"~/.claude/.credentials.json", "$CLAUDE_CONFIG_DIR/.credentials.json", "~/.claude.json", "~/.claude.json.backup", "~/.claude/backups",
		"~/.codex/auth.json", "$CODEX_HOME/auth.json", "~/.gemini/oauth_creds.json", "~/.gemini/.env", "$XDG_CONFIG_HOME/github-copilot",
		"~/.copilot", "$XDG_CONFIG_HOME/cursor", "$XDG_CONFIG_HOME/Cursor", "$XDG_CONFIG_HOME/Code", "$XDG_DATA_HOME/opencode/auth.json",
		"~/.aider.conf.yml",
	}},
	{"cordon", []string{"$XDG_CONFIG_HOME/cordon", "$XDG_STATE_HOME/cordon", "$XDG_DATA_HOME/cordon"}},
}

// SystemSecrets are credentials when root runs cordon: with no capability
// left, uid 0 still owns them. File modes keep them from other users.
var SystemSecrets = []string{
	"/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/security/opasswd", "/etc/sudoers", "/etc/sudoers.d",
	"/etc/ssh/ssh_host_rsa_key", "/etc/ssh/ssh_host_dsa_key", "/etc/ssh/ssh_host_ecdsa_key", "/etc/ssh/ssh_host_ed25519_key",
	"/etc/ssl/private", "/etc/pki/tls/private", "/etc/letsencrypt", "/etc/krb5.keytab", "/etc/wireguard", "/etc/openvpn",
	"/etc/NetworkManager/system-connections", "/etc/wpa_supplicant", "/etc/credstore", "/etc/credstore.encrypted",
	"/etc/apt/auth.conf", "/etc/apt/auth.conf.d", "/etc/kubernetes", "/etc/rancher", "/etc/gitlab-runner",
	"/var/lib/docker", "/var/lib/containerd", "/var/lib/containers", "/var/lib/kubelet", "/var/lib/rancher", "/var/lib/cloud",
	"/var/lib/sss", "/var/lib/private", "/var/lib/tailscale", "/var/backups", "/var/log", "/var/mail", "/var/spool",
	"/swapfile", "/swap.img", "/boot",
}

// kernelSecrets are what /sys and /proc show to uid 0 alone.
var kernelSecrets = []string{
	"/sys/firmware", "/sys/kernel/debug", "/sys/kernel/tracing", "/sys/kernel/security", "/sys/fs/bpf", "/sys/fs/pstore",
	"/sys/devices/virtual/powercap", "/proc/kcore", "/proc/timer_list", "/proc/kpageflags", "/proc/kpagecount", "/proc/vmallocinfo",
}

// ProtectedInRoots are read-only at the top of every writable root. Each can name a program
// that a host tool runs when it opens the folder, enters it or commits in it. Build files and
// prompts are not listed: editing them is the command's job. HEAD would make the root a git directory.
var ProtectedInRoots = []Group{
	{"cordon and git", []string{".cordon.json", "HEAD"}},
	{"Coding agents", []string{
		".claude", ".codex", ".agents", ".cursor", ".gemini", ".mcp.json", ".opencode", "opencode.json", "opencode.jsonc",
		".github/hooks", ".github/copilot", ".github/agents", ".github/mcp.json", ".aider.conf.yml", ".ai/mcp", ".amp",
		".augment", ".cline", ".clinerules", ".continue", ".crush.json", "crush.json", ".deepagents", ".devin",
		".factory", ".goose", ".grok", ".junie", ".kilo", "kilo.json", "kilo.jsonc", ".kilocode", ".kimi-code", ".kiro",
		".pi", ".qwen", ".roo", ".rovodev", ".vibe", ".warp", ".windsurf",
	}},
	{"Editors", []string{
		".vscode", ".idea", ".zed", ".helix", ".devcontainer", ".devcontainer.json", ".exrc", ".vimrc", ".nvimrc",
		".nvim.lua", ".lazy.lua", ".dir-locals.el", ".dir-locals-2.el",
	}},
	{"Hook managers", []string{
		".pre-commit-config.yaml", ".pre-commit-config.yml", "prek.toml", "hk.pkl", "hk.local.pkl", ".config/hk.pkl",
		".config/hk.local.pkl", ".lefthook", ".lefthook-local", "lefthook.yml", "lefthook.yaml", "lefthook.json",
		"lefthook.jsonc", "lefthook.toml", "lefthook-local.yml", "lefthook-local.yaml", "lefthook-local.json",
		"lefthook-local.jsonc", "lefthook-local.toml", ".lefthook.yml", ".lefthook.yaml", ".lefthook.json",
		".lefthook.jsonc", ".lefthook.toml", ".lefthook-local.yml", ".lefthook-local.yaml", ".lefthook-local.json",
		".lefthook-local.jsonc", ".lefthook-local.toml", ".config/lefthook.yml", ".config/lefthook.yaml",
		".config/lefthook.json", ".config/lefthook.jsonc", ".config/lefthook.toml", ".config/lefthook-local.yml",
		".config/lefthook-local.yaml", ".config/lefthook-local.json", ".config/lefthook-local.jsonc",
		".config/lefthook-local.toml",
	}},
	{"Version and environment managers", []string{
		".envrc", ".envrc.local", ".envrc.private", ".tool-versions", ".prototools", ".rvmrc", "mise.toml",
		"mise.local.toml", ".mise.toml", ".mise.local.toml", ".mise", "mise/config.toml", "mise/config.local.toml",
		"mise/conf.d", ".config/mise", ".config/mise.toml", ".config/mise.local.toml", ".miserc.toml",
		".miserc.local.toml", ".config/miserc.toml", ".rtx.toml", ".rtx.local.toml",
	}},
	{"Shells", []string{
		".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".profile", ".zshrc", ".zshenv", ".zprofile",
		".zlogin", ".zlogout",
	}},
}

// ProtectedNames are the paths of ProtectedInRoots.
var ProtectedNames = func() (names []string) {
	for _, group := range ProtectedInRoots {
		names = append(names, group.Paths...)
	}
	return names
}()

// ProtectedInHome are read-only even if the home, or the folder that they link into, is writable.
var ProtectedInHome = []string{
	"~/.bashrc", "~/.bash_profile", "~/.bash_login", "~/.bash_logout", "~/.bash_aliases", "~/.bashrc.d", "~/.bash_completion",
	"~/.profile", "~/.zshrc", "~/.zshenv", "~/.zprofile", "~/.zlogin", "~/.zlogout", "$ZDOTDIR", "~/.oh-my-zsh", "~/.cshrc", "~/.tcshrc",
	"~/.kshrc", "$XDG_CONFIG_HOME/fish", "$XDG_CONFIG_HOME/nushell", "~/.inputrc", "~/.pam_environment", "~/.xprofile", "~/.xinitrc",
	"~/.xsession", "~/.xsessionrc", "$XDG_CONFIG_HOME/autostart", "$XDG_CONFIG_HOME/systemd", "$XDG_CONFIG_HOME/environment.d",
	"$XDG_DATA_HOME/systemd", "$XDG_DATA_HOME/applications", "$XDG_DATA_HOME/dbus-1", "$XDG_DATA_HOME/bash-completion",
	"$XDG_CONFIG_HOME/direnv", "$XDG_DATA_HOME/direnv", "~/.gitconfig", "$XDG_CONFIG_HOME/git", "~/.vimrc", "~/.vim",
	"$XDG_CONFIG_HOME/nvim", "~/.emacs", "~/.emacs.d", "~/.tmux.conf", "$XDG_CONFIG_HOME/tmux", "~/.gdbinit", "~/.claude", "~/.codex",
	"~/bin", "~/.local/bin", "~/go/bin", "$XDG_CONFIG_HOME/go/env", "~/.cargo/bin", "~/.cargo/env", "~/.cargo/config.toml",
	"~/.gradle/init.d", "$XDG_CONFIG_HOME/husky", "~/.huskyrc",
}

// SystemFolders are all that a sealed home with no image sees of the host.
var SystemFolders = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys", "/nix", "/gnu", "/snap",
	"/var/lib/dpkg", "/var/cache/fontconfig",
}

// SealedVariables are all that a run with a home or an image keeps of the caller's.
var SealedVariables = []string{"TERM", "COLORTERM", "NO_COLOR", "LANG", "LANGUAGE", "LC_*", "TZ"}

// runtimeDirs hold the host's sockets. They look empty.
var runtimeDirs = []string{"/run", "/var/run", "/mnt/wsl", "/mnt/wslg", "/mnt/c/Users"}

// passThrough shows again what programs need from the folders that look empty.
var passThrough = []string{
	"/etc/resolv.conf", "/run/current-system", "/run/booted-system", "/run/opengl-driver", "/run/opengl-driver-32", "/home/linuxbrew",
}

// gpuNodes are the patterns behind --device gpu. The drivers' parts of /sys are readable anyway.
var gpuNodes = []string{"/dev/nvidia*", "/dev/dri", "/dev/kfd", "/dev/dxg"}

// xdgDefaults are the base directories' places in the home.
var xdgDefaults = [][2]string{
	{"XDG_CONFIG_HOME", "/.config"}, {"XDG_DATA_HOME", "/.local/share"}, {"XDG_STATE_HOME", "/.local/state"}, {"XDG_CACHE_HOME", "/.cache"},
}
