package plan

import (
	"slices"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// Credentials are hidden unless exposed.
var Credentials = []Group{
	{"SSH and GnuPG", []string{"~/.ssh", "~/.gnupg", "$GNUPGHOME", "~/.pki", "$XDG_CONFIG_HOME/sops", "$XDG_CONFIG_HOME/age", "~/.minisign"}},
	{"Cloud CLIs", []string{
		"~/.aws", "$AWS_SHARED_CREDENTIALS_FILE", "$AWS_CONFIG_FILE", "$AWS_WEB_IDENTITY_TOKEN_FILE", "~/.azure",
		"$AZURE_CONFIG_DIR",
		"$XDG_CONFIG_HOME/gcloud", "$CLOUDSDK_CONFIG", "$GOOGLE_APPLICATION_CREDENTIALS", "~/.boto", "~/.gsutil",
		"~/.s3cfg", "~/.oci",
		"~/.aliyun", "$XDG_CONFIG_HOME/doctl", "$XDG_CONFIG_HOME/hcloud", "$XDG_CONFIG_HOME/rclone",
		"$XDG_CONFIG_HOME/openstack",
		"$XDG_CONFIG_HOME/.wrangler", "$XDG_CONFIG_HOME/netlify", "$XDG_CONFIG_HOME/configstore",
		"$XDG_DATA_HOME/com.vercel.cli",
		"~/.fly/config.yml", "~/.cloudflared", "~/.terraformrc", "~/.terraform.d/credentials.tfrc.json",
		"~/.pulumi/credentials.json",
		"~/.vault-token", "~/.databrickscfg",
	}},
	{"Containers", []string{
		"~/.docker", "$DOCKER_CONFIG", "~/.dockercfg", "~/.kube", "$KUBECONFIG", "~/.minikube",
		"$XDG_CONFIG_HOME/containers/auth.json",
		"$REGISTRY_AUTH_FILE", "$XDG_CONFIG_HOME/helm", "/run/secrets",
	}},
	{"Git and netrc", []string{
		"~/.git-credentials", "$XDG_CONFIG_HOME/git/credentials", "~/.git-credential-cache", "$XDG_CONFIG_HOME/gh",
		"$GH_CONFIG_DIR",
		"$XDG_CONFIG_HOME/glab-cli", "$XDG_CONFIG_HOME/hub", "~/.gcm", "~/.subversion/auth", "~/.netrc", "$NETRC",
		"~/.authinfo",
	}},
	{"Registry tokens", []string{
		"~/.npmrc", "$NPM_CONFIG_USERCONFIG", "~/.yarnrc", "~/.yarnrc.yml", "~/.bunfig.toml",
		"$XDG_CONFIG_HOME/pnpm/rc", "~/.pypirc",
		"~/.pip/pip.conf", "$XDG_CONFIG_HOME/pip/pip.conf", "$XDG_CONFIG_HOME/pypoetry/auth.toml",
		"$XDG_DATA_HOME/uv/credentials",
		"~/.cargo/credentials", "~/.cargo/credentials.toml", "$CARGO_HOME/credentials", "$CARGO_HOME/credentials.toml",
		"~/.gem/credentials", "$XDG_DATA_HOME/gem/credentials", "~/.bundle/config", "~/.m2/settings.xml",
		"~/.m2/settings-security.xml",
		"~/.gradle/gradle.properties", "$GRADLE_USER_HOME/gradle.properties", "~/.nuget/NuGet", "~/.composer/auth.json",
		"$XDG_CONFIG_HOME/composer/auth.json", "~/.huggingface", "$XDG_CACHE_HOME/huggingface/token",
		"$XDG_CACHE_HOME/huggingface/stored_tokens", "$HF_HOME/token", "~/.kaggle",
	}},
	{"Databases", []string{"~/.pgpass", "$PGPASSFILE", "~/.pg_service.conf", "~/.my.cnf", "~/.mylogin.cnf"}},
	{"Keyrings and password managers", []string{
		"$XDG_DATA_HOME/keyrings", "$XDG_DATA_HOME/kwalletd", "$XDG_DATA_HOME/python_keyring", "~/.password-store",
		"$PASSWORD_STORE_DIR",
		"$XDG_DATA_HOME/gopass", "$XDG_CONFIG_HOME/op", "$XDG_CONFIG_HOME/1Password", "~/.1password",
		"$XDG_CONFIG_HOME/Bitwarden",
		"$XDG_CONFIG_HOME/Bitwarden CLI", "$XDG_CONFIG_HOME/keepassxc", "~/.Xauthority", "$XAUTHORITY",
	}},
	{"Browsers, mail and chat", []string{
		"~/.mozilla", "$XDG_CONFIG_HOME/mozilla", "~/.librewolf", "$XDG_CONFIG_HOME/google-chrome", "$XDG_CONFIG_HOME/chromium",
		"$CHROME_CONFIG_HOME/google-chrome", "$CHROME_CONFIG_HOME/chromium", "$XDG_CONFIG_HOME/BraveSoftware",
		"$XDG_CONFIG_HOME/microsoft-edge", "$XDG_CONFIG_HOME/vivaldi", "$XDG_CONFIG_HOME/opera",
		"$XDG_CACHE_HOME/mozilla", "$XDG_CACHE_HOME/google-chrome", "$XDG_CACHE_HOME/chromium", "~/.var/app", "~/snap/firefox",
		"~/snap/chromium", "~/snap/thunderbird", "~/.thunderbird", "$XDG_DATA_HOME/evolution", "~/.msmtprc", "~/.mbsyncrc",
		"$XDG_CONFIG_HOME/Slack", "$XDG_CONFIG_HOME/discord", "$XDG_CONFIG_HOME/Signal",
	}},
	{"Histories", []string{
		"~/.bash_history", "~/.zsh_history", "~/.zhistory", "~/.histfile", "~/.sh_history", "~/.history", "$HISTFILE",
		"$XDG_DATA_HOME/fish/fish_history", "$XDG_DATA_HOME/atuin", "~/.python_history", "~/.node_repl_history",
		"~/.psql_history",
		"~/.mysql_history", "~/.sqlite_history", "~/.rediscli_history", "~/.viminfo",
	}},
	{"Coding agents' logins", []string{
		"~/.claude/.credentials.json", "$CLAUDE_CONFIG_DIR/.credentials.json", "~/.claude.json",
		"~/.claude.json.backup", "~/.claude/backups",
		"~/.codex/auth.json", "$CODEX_HOME/auth.json", "~/.gemini/oauth_creds.json", "~/.gemini/.env",
		"$XDG_CONFIG_HOME/github-copilot",
		"~/.copilot", "$XDG_CONFIG_HOME/cursor", "$XDG_CONFIG_HOME/Cursor", "$XDG_CONFIG_HOME/Code",
		"$XDG_DATA_HOME/opencode/auth.json",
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
	"/sys/devices/virtual/powercap", "/proc/kcore", "/proc/timer_list", "/proc/kpageflags", "/proc/kpagecount",
	"/proc/vmallocinfo",
}

func (p *planner) addCredentials() error {
	if !p.seesOnlySys() {
		p.knownHomes = p.homes()
	}
	for _, home := range p.knownHomes {
		p.files.list(home)
		p.files.list(home + "/.config")
		p.files.list(home + "/.local/share")
		for _, group := range Credentials {
			for _, entry := range group.Paths {
				for _, spelled := range p.expand(entry, home) {
					if err := p.credential(spelled, true); err != nil {
						return err
					}
				}
			}
		}
	}
	own := []string{p.StatePath, state.Fallback()}
	if p.UID == 0 {
		own = slices.Concat(own, SystemSecrets, kernelSecrets)
	}
	for _, spelled := range own {
		if err := p.credential(spelled, false); err != nil {
			return err
		}
	}
	return nil
}

func (p *planner) credential(spelled string, followLinks bool) error {
	r := &rule{kind: kindCredential, key: "credential", text: spelled, origin: builtIn}
	found, err := p.restrict(r, spelled)
	r.source = found.path
	if err != nil || !followLinks || !found.file.IsDir() {
		return err
	}
	if _, n := p.tree.at(found.path); n == nil || n.has(kindExpose) {
		return nil
	}
	for _, link := range linksIn(found) {
		// Not a program: ~/.docker and its like link to their helpers.
		if target := p.resolve(link); target.file.IsRegular() && !fsat.Within(target.path, found.path) &&
			target.file.Perm()&0o001 == 0 {
			if err := p.credential(link, false); err != nil {
				return err
			}
		}
	}
	return nil
}
