package settings

import "strings"

// Tool describes one tool's settings.
type Tool struct {
	Name string
	// Places lists the user's files, the weakest first, and System those of the host's. Each is a list of paths with
	// spaces between, of which the tool reads the first whose variable is set. ~ is the home, an XDG variable has its
	// default too, and a last part such as *.toml stands for several files.
	Places, System []string
	// InPrefix is a file in the folder in which the tool is installed.
	InPrefix string
	// Beside are files that the tool reads with no setting to name them.
	Beside []string
	// Variable makes the tool read a file in place of the user's, whose path follows Option. SystemVariable does so for System.
	Variable, Option, SystemVariable string
	// FromFile says that a relative path starts at the file that names it, as that of an Include always does.
	FromFile bool
	// Sealed says that a sealed home gets its mirrors.
	Sealed bool

	rewrite func(text string, f *filter) (string, error)
	empty   string
	// expands says that ${NAME} in a value is a variable.
	expands bool
	// judge, if set, says whether a setting that no pattern names is a secret. Otherwise its name and value do.
	judge func(full, name, value string) bool

	// The rest are patterns for keys, which are in lower case, with dots between their parts and - for _.

	// secret settings are left out. The names of plain ones say nothing of their values.
	secret, plain string
	// mirrors name registries, which may not work without withMirrors.
	mirrors, withMirrors string
	// logins demand one, signing needs the user's keys, and proxies name a proxy.
	logins, signing, proxies string
	paths                    pathKeys
}

// pathKeys has the keys that name a path, by their Use.
type pathKeys [Write + 1]string

// Git is the tool whose settings a repository has too.
var Git = &Tool{
	Name:     "git",
	Places:   []string{"$GIT_CONFIG_GLOBAL $XDG_CONFIG_HOME/git/config", "$GIT_CONFIG_GLOBAL ~/.gitconfig"},
	System:   []string{"$GIT_CONFIG_SYSTEM /etc/gitconfig"},
	InPrefix: "etc/gitconfig",
	Beside:   []string{"$XDG_CONFIG_HOME/git/ignore", "$XDG_CONFIG_HOME/git/attributes"},
	Variable: "GIT_CONFIG_GLOBAL", SystemVariable: "GIT_CONFIG_SYSTEM",
	rewrite: rewriteGit, judge: isGitSecret,
	secret:  "*.extraheader *.smtppass",
	plain:   "alias.* submodule.*.path user.signingkey core.askpass http*.sslkey http*.pinnedpubkey",
	signing: "commit.gpgsign tag.gpgsign tag.forcesignannotated push.gpgsign",
	proxies: "http*.proxy remote.*.proxy",
	paths: pathKeys{
		Include: "include.path includeif.*.path",
		Read: `core.excludesfile core.attributesfile core.hookspath commit.template init.templatedir blame.ignorerevsfile
			mailmap.file diff.orderfile format.signaturefile *fsck.skiplist gpg.ssh.allowedsignersfile gpg.ssh.revocationfile
			http*.sslcapath`,
		Authorities: "http*.sslcainfo",
		Need:        "core.fsmonitor http*.sslcert http*.sslkey http*.cookiefile",
	},
}

// Tools lists those whose settings are passed in.
var Tools = []*Tool{
	Git,
	{
		Name:     "npm",
		Places:   []string{"$npm_config_userconfig $NPM_CONFIG_USERCONFIG ~/.npmrc"},
		System:   []string{"$npm_config_globalconfig $NPM_CONFIG_GLOBALCONFIG /etc/npmrc"},
		InPrefix: "etc/npmrc",
		Variable: "npm_config_userconfig", SystemVariable: "npm_config_globalconfig", Sealed: true,
		rewrite: rewriteNpmrc, expands: true,
		secret: npmSecrets, mirrors: npmMirrors, logins: npmLogins, proxies: npmProxies, signing: npmSigning, paths: npmPaths,
	},
	{
		Name: "pnpm", Places: []string{"$XDG_CONFIG_HOME/pnpm/rc"},
		rewrite: rewriteNpmrc, expands: true,
		secret: npmSecrets, mirrors: npmMirrors, logins: npmLogins, proxies: npmProxies, signing: npmSigning, paths: npmPaths,
	},
	{
		Name: "pnpm", Places: []string{"$XDG_CONFIG_HOME/pnpm/config.yaml"},
		rewrite: rewriteYAML, expands: true,
		secret: npmSecrets, plain: "allowbuilds.*", mirrors: "registry registries.*", proxies: "*proxy",
		paths: pathKeys{Authorities: "cafile", Write: "storedir cachedir statedir"},
	},
	{
		Name: "Yarn 1", Places: []string{"~/.yarnrc"},
		rewrite: rewriteYarnrc,
		secret:  npmSecrets, mirrors: npmMirrors, logins: npmLogins, proxies: npmProxies,
		paths: pathKeys{
			Authorities: "cafile", Need: "prefix yarn-path yarn-offline-mirror", Write: "*cache-folder *global-folder *link-folder",
		},
	},
	{
		Name: "Yarn", Places: []string{"~/.yarnrc.yml"}, FromFile: true,
		rewrite: rewriteYAML, expands: true,
		secret: "*npmauthtoken *npmauthident", mirrors: "*npmregistryserver", logins: "*npmalwaysauth",
		proxies: "*httpproxy *httpsproxy",
		paths: pathKeys{
			Authorities: "*cafilepath", Write: "globalfolder",
			Need: "yarnpath plugins plugins.path *httpskeyfilepath *httpscertfilepath",
		},
	},
	{
		Name: "Bun", Places: []string{"~/.bunfig.toml", "$XDG_CONFIG_HOME/.bunfig.toml"},
		rewrite: rewriteTOML,
		secret:  "*.username *.password *.token", mirrors: "install.registry install.registry.url install.scopes.*",
		paths: pathKeys{Authorities: "install.cafile", Write: "install.cache install.cache.dir"},
	},
	{
		Name:     "pip",
		Places:   []string{"$PIP_CONFIG_FILE ~/.pip/pip.conf", "$PIP_CONFIG_FILE $XDG_CONFIG_HOME/pip/pip.conf"},
		System:   []string{"/etc/xdg/pip/pip.conf", "/etc/pip.conf"},
		Variable: "PIP_CONFIG_FILE", Sealed: true,
		rewrite: rewritePip,
		mirrors: "*.index-url *.extra-index-url", withMirrors: "*.trusted-host", proxies: "*.proxy",
		paths: pathKeys{Read: "*.constraint", Authorities: "*.cert", Need: "*.client-cert", Write: "*.cache-dir *.log"},
	},
	{
		// It has no Variable: UV_CONFIG_FILE would turn the project's own settings off.
		Name: "uv", Places: []string{"$UV_CONFIG_FILE $XDG_CONFIG_HOME/uv/uv.toml"}, System: []string{"/etc/uv/uv.toml"},
		rewrite: rewriteTOML,
		mirrors: "*index-url index.url", logins: "index.authenticate", proxies: "http*-proxy",
		paths: pathKeys{Write: "cache-dir"},
	},
	{
		Name: "poetry", Places: []string{"$POETRY_CONFIG_DIR/config.toml $XDG_CONFIG_HOME/pypoetry/config.toml"},
		rewrite: rewriteTOML,
		secret:  "http-basic.* pypi-token.*",
		paths:   pathKeys{Authorities: "certificates.*.cert", Write: "cache-dir data-dir virtualenvs.path"},
	},
	{
		Name: "conda",
		Places: []string{
			"$XDG_CONFIG_HOME/conda/.condarc", "$XDG_CONFIG_HOME/conda/condarc", "~/.conda/.condarc", "~/.conda/condarc",
			"~/.condarc", "~/.mambarc", "$CONDARC",
		},
		System:   []string{"/etc/conda/.condarc", "/etc/conda/condarc"},
		InPrefix: ".condarc",
		rewrite:  rewriteYAML,
		mirrors:  "channels default-channels channel-alias custom-channels.* custom-multichannels.* mirrored-channels.*",
		proxies:  "proxy-servers.*",
		paths:    pathKeys{Authorities: "ssl-verify", Need: "client-ssl-cert*", Write: "pkgs-dirs"},
	},
	{
		Name: "Go", Places: []string{"$GOENV $XDG_CONFIG_HOME/go/env"}, Variable: "GOENV",
		rewrite: rewriteGoEnv,
		mirrors: "goproxy",
		paths:   pathKeys{Need: "gomodcache", Write: "gocache gotmpdir"},
	},
	{
		Name:    "cargo",
		Places:  []string{"$CARGO_HOME/config.toml ~/.cargo/config.toml", "$CARGO_HOME/config ~/.cargo/config"},
		rewrite: rewriteTOML, judge: isCargoSecret,
		plain:   "alias.* patch.* profile.*",
		mirrors: "source.*.registry registries.*.index", proxies: "http.proxy",
		paths: pathKeys{
			Include: "include include.path", Authorities: "http.cainfo", Need: "build.rustc*-wrapper",
			Write: "build.target-dir build.build-dir",
		},
	},
	{
		Name: "Maven", Places: []string{"~/.m2/settings.xml"}, Variable: "MAVEN_ARGS", Option: "--settings=",
		rewrite: rewriteXML, empty: "<settings/>\n",
		secret:  "settings.servers.server.* settings.proxies.proxy.username *.login",
		plain:   "settings.servers.server.id *.httpheaders.property.name",
		mirrors: "settings.mirrors.mirror.url settings.profiles.profile.*repository.url", proxies: "settings.proxies.proxy.host",
		paths: pathKeys{Write: "settings.localrepository"},
	},
	{
		Name: "Maven", Places: []string{"~/.m2/toolchains.xml"},
		rewrite: rewriteXML, empty: "<toolchains/>\n",
	},
	{
		Name: "Gradle", Places: []string{"$GRADLE_USER_HOME/gradle.properties ~/.gradle/gradle.properties"},
		rewrite: rewriteProperties, judge: isGradleSecret,
		secret: "*.proxyuser", proxies: "systemprop.*.proxyhost",
		paths: pathKeys{Need: "org.gradle.java.home"},
	},
	{
		Name: "NuGet", Places: []string{"~/.nuget/NuGet/NuGet.Config", "~/.config/NuGet/NuGet.Config"},
		rewrite: rewriteXML, empty: "<configuration/>\n",
		secret: `configuration.packagesourcecredentials.* configuration.apikeys.* configuration.clientcertificates.*
			configuration.config.http-proxy.*`,
		plain:   "configuration.packagesourcemapping.* configuration.disabledpackagesources.*",
		mirrors: "configuration.packagesources.*", proxies: "configuration.config.http-proxy",
		paths: pathKeys{Write: "configuration.config.globalpackagesfolder"},
	},
	{
		Name: "Bundler", Places: []string{"$BUNDLE_USER_CONFIG $BUNDLE_USER_HOME/config ~/.bundle/config"},
		Variable: "BUNDLE_USER_CONFIG",
		rewrite:  rewriteYAML, judge: isBundlerSecret,
		mirrors: "bundle-mirror--*",
		paths:   pathKeys{Authorities: "bundle-ssl-ca-cert", Need: "bundle-ssl-client-cert", Write: "bundle-path"},
	},
	{
		Name: "mise",
		Places: []string{
			"$MISE_CONFIG_DIR/conf.d/*.toml $XDG_CONFIG_HOME/mise/conf.d/*.toml", "$MISE_CONFIG_DIR/*.toml $XDG_CONFIG_HOME/mise/*.toml",
			"~/.mise.toml", "~/mise.toml", "$MISE_GLOBAL_CONFIG_FILE",
		},
		System:  []string{"/etc/mise/*.toml"},
		rewrite: rewriteTOML, judge: isMiseSecret,
		paths: pathKeys{Need: "env.-.file env.-.file.path env.-.source env.-.source.path"},
	},
}

// npm, pnpm and Yarn 1 share most of their keys. One that starts with // is about the login to that registry.
const (
	npmSecrets = "//* *username otp"
	npmMirrors = "registry @*:registry"
	npmLogins  = "*always-auth"
	npmProxies = "proxy https-proxy"
	npmSigning = "sign-git-*"
)

var npmPaths = pathKeys{Authorities: "cafile", Need: "prefix script-shell", Write: "cache logs-dir store-dir cache-dir state-dir"}

// isGitSecret keeps a credential helper that is a program, or a script that only repeats variables.
func isGitSecret(full, name, value string) bool {
	if !matchesOne("credential*.helper", full) {
		return isSecretPair(name, value)
	}
	isScript := strings.ContainsAny(value, ";|&<(`'\"") || strings.Contains(value, "echo") || strings.Contains(value, "printf")
	if !isScript {
		return false
	}
	words := strings.NewReplacer(`"`, "", "'", "", ";", " ", "\\n", " ").Replace(value)
	repeatsVariable := false
	for word := range strings.FieldsSeq(words) {
		name, text, assigns := strings.Cut(word, "=")
		if _, isReference := wholeReference(text); isReference && name == "password" {
			repeatsVariable = true
		} else if assigns && name != "username" && name != "" {
			return true
		}
	}
	return !repeatsVariable
}

// isCargoSecret keeps cargo's own credential providers, which can take a token from a variable. Any other is a command line.
func isCargoSecret(full, name, value string) bool {
	if matches("*credential-provider *credential-providers credential-alias.*", full) {
		return !strings.HasPrefix(value, "cargo:") || strings.Contains(value, " ")
	}
	return isSecretPair(name, value)
}

// isGradleSecret takes any property for a secret that a build has made up, unless it is a switch or a URL:
// this is the file in which Gradle's manual has people keep their passwords, under names of their choice.
func isGradleSecret(full, name, value string) bool {
	isKnown := matches("org.gradle.* systemprop.* kotlin.* android.*", full) && !strings.HasPrefix(full, "org.gradle.project.")
	return isSecretPair(name, value) || !isKnown && !isSwitch(value) && len(urlsIn(value)) == 0
}

// isBundlerSecret knows a login by its key, which is a host's name with __ for each dot, or by the colon in it.
func isBundlerSecret(full, name, value string) bool {
	if matches("bundle-build--* bundle-local--* bundle-gem--* bundle-with bundle-without bundle-only", full) {
		return matches("bundle-gem--push-key bundle-gem--*--*", full) // as in gem.fury.io
	}
	return !isSwitch(value) && (strings.Contains(full, "--") || strings.Contains(value, ":") || isSecretPair(name, value))
}

// isMiseSecret does not go by the names of tools and tasks, such as git-secret.
func isMiseSecret(full, name, value string) bool {
	return (!matches("tools.* tasks.* alias.* plugins.*", full) || strings.Count(full, ".") > 1) && isSecretPair(name, value)
}
