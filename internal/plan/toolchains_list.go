package plan

// docs/toolchains.md is checked against these lists. Paths are spelled as in a Group.

// manager is a tool that installs programs in the home. It is shown whether or not it is on PATH,
// since shims, scripts and virtual environments lead into it.
type manager struct {
	name  string
	roots []string
	// parts, if set, are all that is shown of a root, whose rest holds state, logs or logins. A * matches in one name.
	parts []string
}

var managers = []manager{
	{"`~/.local`", []string{"~/.local", "$PYTHONUSERBASE"}, []string{"bin", "lib", "lib64", "libexec", "include"}},
	{"asdf", []string{"~/.asdf", "$ASDF_DIR", "$ASDF_DATA_DIR"}, nil},
	{"mise", []string{"$XDG_DATA_HOME/mise", "$MISE_DATA_DIR"}, []string{"installs", "plugins", "shims"}},
	{"mise's trust", []string{"$XDG_STATE_HOME/mise", "$MISE_STATE_DIR"}, []string{"trusted-configs"}},
	{"Homebrew", []string{"~/.linuxbrew", "$HOMEBREW_PREFIX"}, []string{
		"bin", "sbin", "lib", "include", "share", "opt", "Cellar", "Homebrew",
	}},
	{"Nix and Guix", []string{"~/.nix-profile", "$XDG_STATE_HOME/nix/profile", "~/.guix-profile"}, nil},
	{"nvm", []string{"~/.nvm", "$XDG_CONFIG_HOME/nvm", "$NVM_DIR"}, nil},
	{"fnm and nodenv", []string{"$XDG_DATA_HOME/fnm", "~/.fnm", "$FNM_DIR", "~/.nodenv", "$NODENV_ROOT"}, nil},
	{"Volta", []string{"~/.volta", "$VOLTA_HOME"}, []string{"bin", "tools", "layout.v*"}},
	{"pnpm", []string{"$XDG_DATA_HOME/pnpm", "$PNPM_HOME"}, []string{"bin", "global", "nodejs", ".tools"}},
	{"Bun", []string{"~/.bun", "$BUN_INSTALL"}, []string{"bin", "install/global"}},
	{"Deno", []string{"~/.deno", "$DENO_INSTALL", "$DENO_INSTALL_ROOT"}, []string{"bin"}},
	{"pyenv", []string{"~/.pyenv", "$PYENV_ROOT"}, nil},
	{"pipx", []string{"$XDG_DATA_HOME/pipx", "~/.local/pipx", "$PIPX_HOME"}, []string{"venvs", "shared"}},
	// One by one, since uv downloads the version that a project asks for into the same folder.
	{"uv's Pythons", []string{"$XDG_DATA_HOME/uv/python", "$UV_PYTHON_INSTALL_DIR"}, []string{"*-*"}},
	{"rbenv", []string{"~/.rbenv", "$RBENV_ROOT", "~/.rubies"}, nil},
	{"cargo", []string{"~/.cargo", "$CARGO_HOME"}, []string{"bin", "env"}},
	{"rustup", []string{"~/.rustup", "$RUSTUP_HOME"}, []string{"toolchains", "settings.toml"}},
	{"Go", []string{"~/go", "$GOPATH"}, []string{"bin"}},
	{"Go's other versions", []string{"~/sdk"}, []string{"go1*", "gotip"}},
	{"goenv and tfenv", []string{"~/.goenv", "$GOENV_ROOT", "~/.tfenv"}, nil},
	{"SDKMAN and jenv", []string{"~/.sdkman", "$SDKMAN_DIR", "~/.jenv", "$JENV_ROOT"}, nil},
	{".NET", []string{"~/.dotnet", "$DOTNET_ROOT"}, []string{
		"dotnet", "host", "sdk", "sdk-manifests", "shared", "packs", "templates", "library-packs", "metadata", "tools",
	}},
	{"GHCup", []string{"~/.ghcup", "$GHCUP_INSTALL_BASE_PREFIX/.ghcup"}, []string{"bin", "ghc", "hls", "share", "env"}},
	{"opam", []string{"~/.opam", "$OPAMROOT"}, nil},
}

// prefixes name installations that need not be on PATH.
var prefixes = []string{
	"$JAVA_HOME", "$GOROOT", "$MAVEN_HOME", "$M2_HOME", "$GRADLE_HOME", "$ANDROID_HOME", "$VIRTUAL_ENV", "$CONDA_PREFIX",
	"$MAMBA_ROOT_PREFIX", "~/miniforge3", "~/mambaforge", "~/miniconda3", "~/anaconda3",
}

// programVariables name programs that others start.
var programVariables = []string{"$SHELL", "$CONDA_EXE", "$MAMBA_EXE"}

// condaEnvironments is where conda, mamba and micromamba list the environments that they have made.
const condaEnvironments = "~/.conda/environments.txt"

// homeDotfiles hold no secret.
var homeDotfiles = []string{"~/.inputrc", "~/.terminfo", "~/.asdfrc"}

// inheritedDotfiles apply to every project below their folder. Without them a shim would start another version.
var inheritedDotfiles = []string{
	".editorconfig", ".tool-versions", ".nvmrc", ".node-version", ".python-version", ".ruby-version",
}

// programFolders are the names of the folders whose parent is a prefix.
var programFolders = []string{"bin", "sbin", "condabin"}

// installationMarks show that a prefix is an installation and nothing else: of conda, a JDK, Go, Maven, opam,
// Google Cloud's SDK, Android's SDK, or Composer's packages.
var installationMarks = []string{
	"conda-meta", "lib/jvm.cfg", "jre/lib", "pkg/tool", "bin/m2.conf", ".opam-switch", "lib/googlecloudsdk",
	"platform-tools/adb", "composer/autoload_real.php",
}

// prefixParts are all that is shown of any other prefix.
var prefixParts = []string{
	"bin", "sbin", "lib", "lib64", "libexec", "share", "include", "pyvenv.cfg", "gems", "specifications", "extensions",
}

// prefixExtras are not needed. A prefix that holds only these and prefixParts takes one mount, not several.
var prefixExtras = []string{
	"README.md", "CHANGELOG.md", "LICENSE", "NOTICE", "man", ".gitignore", ".lock", "CACHEDIR.TAG", "uv-receipt.toml",
}

// broadFolders hold much besides programs. They are never shown whole, and are no prefix. Neither is a home,
// a folder above it or an XDG folder.
var broadFolders = []string{
	"/home", "/root", "/var", "/var/home", "/var/lib", "/var/tmp", "/tmp", "/run", "/mnt", "/media", "/srv",
	"~/.local", "~/.config", "~/.cache", "~/.local/share", "~/.local/state", "~/Desktop", "~/Documents", "~/Downloads",
}

// certificateVariables name files and folders of certificate authorities.
var certificateVariables = []string{
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NIX_SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH",
	"NODE_EXTRA_CA_CERTS", "NPM_CONFIG_CAFILE", "npm_config_cafile", "YARN_HTTPS_CA_FILE_PATH", "DENO_CERT",
	"REQUESTS_CA_BUNDLE", "PIP_CERT", "CONDA_SSL_VERIFY", "CARGO_HTTP_CAINFO", "BUNDLE_SSL_CA_CERT", "COMPOSER_CAFILE",
	"HEX_CACERTS_PATH", "AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
}
