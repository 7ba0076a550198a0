//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// plantedMark starts each planted secret.
const plantedMark = "plantedZq"

// filesWithLogins has the settings and logs in which tools keep a secret, which stands at %s.
var filesWithLogins = map[string]string{
	"~/.bashrc":       "export STRIPE_KEY=%s\n",
	"~/.bash_history": "curl -u me:%s https://api.test\n",
	"~/.config/git/config": "[url \"https://me:%s@git.test/\"]\n\tinsteadOf = https://git.test/\n" +
		"[core]\n\tabbrev = 12\n",
	"~/.npmrc":                "registry=https://npm.test/\n//npm.test/:_authToken=%s\n",
	"~/.npm-global/etc/npmrc": "//npm.test/:_authToken=%s\n",
	"~/.npm/_logs/2026-01-01T00_00_00_000Z-debug-0.log": "7 verbose argv \"--otp\" \"%s\"\n",
	"~/.config/pnpm/rc":      "//npm.test/:_authToken=%s\n",
	"~/.yarnrc":              "\"//npm.test/:_authToken\" \"%s\"\n",
	"~/.yarnrc.yml":          "npmRegistryServer: https://npm.test\nnpmAuthToken: %s\n",
	"~/.bunfig.toml":         "[install]\nregistry = { url = \"https://npm.test/\", token = \"%s\" }\n",
	"~/.config/pip/pip.conf": "[global]\nindex-url = https://me:%s@pypi.test/simple\n",
	"~/.config/uv/uv.toml":   "[[index]]\nurl = \"https://me:%s@pypi.test/simple\"\n",
	"~/.local/share/uv/credentials/credentials.toml": "[[credential]]\npassword = \"%s\"\n",
	"~/.config/pypoetry/auth.toml":                   "[http-basic.corp]\nusername = \"me\"\npassword = \"%s\"\n",
	"~/.condarc":                                     "channels:\n  - https://conda.test/t/%s/corp\n",
	"~/miniforge3/.condarc":                          "channels:\n  - https://me:%s@conda.test/corp\n",
	"~/.config/go/env":                               "GOPROXY=https://me:%s@go.test\n",
	"~/.cargo/config.toml":                           "[registries.corp]\ntoken = \"%s\"\n",
	"~/.cargo/credentials.toml":                      "[registry]\ntoken = \"%s\"\n",
	"~/.m2/settings.xml": "<settings><servers><server><id>corp</id><password>%s</password></server></servers>" +
		"</settings>\n",
	"~/.gradle/gradle.properties":               "corpPassword=%s\n",
	"~/.gradle/daemon/9.3.1/daemon-100.out.log": "Configuring env variables: {DEPLOY_KEY=%s}\n",
	"~/.nuget/NuGet/NuGet.Config": "<configuration><packageSourceCredentials><corp>" +
		"<add key=\"ClearTextPassword\" value=\"%s\"/></corp></packageSourceCredentials></configuration>\n",
	"~/.dotnet/corefx/cryptography/x509stores/my/dev.pfx": "%s\n",
	"~/.gemrc":                     ":sources:\n- https://me:%s@gems.test/\n",
	"~/.bundle/config":             "BUNDLE_GEMS__TEST: \"me:%s\"\n",
	"~/.config/composer/auth.json": "{\"bearer\": {\"php.test\": \"%s\"}}\n",
	"~/.config/ccache/ccache.conf": "remote_storage = http://cache.test|bearer-token=%s\n",
	"~/.config/mise/config.toml":   "[env]\nDEPLOY_TOKEN = \"%s\"\n",
}

var (
	// ordinaryFolders are those that "unlisted": "read" shows.
	ordinaryFolders = []string{
		"~", "~/src", "~/src/other", "~/src/app-old", "~/Documents", "~/Downloads", "~/.claude/projects", "~/.config",
		"~/.config/stripe", "~/.local", "~/.local/share", "~/.local/state", "~/.local/opt", "~/.cache", "~/.cargo",
		"~/.bun", "~/.deno", "~/.m2", "~/.gradle", "~/.nuget", "~/.yarn", "~/.conda", "~/go", "~/go/src",
		"/home/other", "/mnt", "/media", "/var/backups",
	}
	// temporaryFolders are private in every profile.
	temporaryFolders = []string{"/tmp", "/var/tmp", "/dev/shm"}
	// hostCaches get a file each, so that they are mounted.
	hostCaches = []string{
		".cache/go-build", "go/pkg/mod", ".npm/_cacache", ".local/share/pnpm/store", ".cache/pnpm", ".cache/yarn",
		".yarn/berry/cache", ".bun/install/cache", ".cache/deno", ".cache/pip", ".cache/uv", ".cache/pypoetry",
		".conda/pkgs", "miniforge3/pkgs", ".cargo/registry", ".cargo/git", ".m2/repository", ".gradle/caches",
		".nuget/packages", ".gem/specs", ".bundle/cache", ".cache/composer", ".cache/ccache", ".cache/ms-playwright",
	}
)

// plantSecrets writes 100 secrets, and returns the path of each, and those that are in ordinary folders.
func (w *toolWorld) plantSecrets(seed uint64, ordinary []string) (paths map[string]string, inOrdinary []string) {
	w.t.Helper()
	random := rand.New(rand.NewPCG(seed, 0))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	newSecret := func() string { return fmt.Sprintf("%s%016x", plantedMark, random.Uint64()) }
	paths = map[string]string{}
	for _, path := range slices.Sorted(maps.Keys(filesWithLogins)) {
		secret := newSecret()
		w.must(os.RemoveAll(w.path(path))) // it may be a hard link into the store
		w.write(path, fmt.Sprintf(filesWithLogins[path], secret))
		paths[secret] = path
	}
	folders := slices.Concat(ordinary, temporaryFolders)
	for i := 0; len(paths) < 100; i++ {
		folder := folders[i%len(folders)]
		secret, path := newSecret(), folder
		for range random.IntN(3) {
			path += fmt.Sprintf("/%s%x", pick("", ".", "old "), random.Uint32())
		}
		// A name can be the secret too.
		path += "/" + pick(".env", ".env.local", "notes.txt", "session.jsonl", "key.pem", secret)
		if w.exists(path) {
			continue
		}
		w.write(path, "KEY="+secret+"\n")
		paths[secret] = path
		if slices.Contains(ordinary, folder) {
			inOrdinary = append(inOrdinary, secret)
		}
	}
	return paths, inOrdinary
}

// secretSearch is a script that prints the planted secrets in the names and contents of the files below the roots.
// It spares the system's programs, and the contents of old files with two links, which are the tools' own.
func secretSearch(since time.Time, roots ...string) string {
	return fmt.Sprintf(`{
		find %s \( -path /usr -o -path /opt -o -path /sys -o -path /proc \) -prune -o -printf '%%p %%l\n' \
			-type f \( -links 1 -o -newermt @%d \) -exec cat {} +
		cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/self/mountinfo
	} 2>/dev/null | grep -aoE '%s[0-9a-f]{16}' | sort -u`, strings.Join(roots, " "), since.Unix()-1, plantedMark)
}

func TestToolHomeShowsNoPlantedSecret(t *testing.T) {
	t.Parallel()
	seeds, _ := strconv.Atoi(os.Getenv("CORDON_SEEDS"))
	for seed := range uint64(max(seeds, 1)) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			searchForSecrets(t, seed)
		})
	}
}

func searchForSecrets(t *testing.T, seed uint64) {
	w := newToolWorld(t, slices.Sorted(maps.Keys(toolPaths))...)
	if !slices.Contains(w.searchPath, w.path("~/.dotnet")) {
		w.write("~/.dotnet/dotnet", "#!/bin/sh\n")
		w.must(os.Chmod(w.path("~/.dotnet/dotnet"), 0o755))
		w.prependPath(w.path("~/.dotnet"))
	}
	for _, cache := range hostCaches {
		w.write("~/"+cache+"/package", "cached\n")
	}
	inSrv := newWorld(t, userID).dir
	roots := slices.Concat([]string{"/mnt", "/media", "/var/backups"}, temporaryFolders)
	for _, root := range roots {
		w.tmpfsAt(root)
	}
	roots = append(roots, filepath.Dir(w.home), inSrv)
	start := time.Now()
	paths, inOrdinary := w.plantSecrets(seed, append([]string{inSrv}, ordinaryFolders...))
	// The search must find this one, in the project, or it did not work.
	const own = plantedMark + "0000000000000000"
	w.write("deep/er/.config", own)
	found := func(search outcome) []string {
		return regexp.MustCompile(plantedMark+`\w+`).FindAllString(search.exits(0).shows(own).stdout+search.stderr, -1)
	}

	outside := found(w.host(secretSearch(start, roots...)))
	w.write("~/old-view.json", `{"extends": "workspace-write", "filesystem": {"unlisted": "read"}}`)
	inOldView := found(w.inside(secretSearch(start, roots...), "-p", w.path("~/old-view.json")))
	for secret, path := range paths {
		if !slices.Contains(outside, secret) {
			t.Errorf("the search misses %s even outside a sandbox", path)
		}
		if slices.Contains(inOrdinary, secret) && !slices.Contains(inOldView, secret) {
			t.Errorf(`the search misses %s under "unlisted": "read"`, path)
		}
	}

	for _, profile := range []string{"", "-p workspace-write", "-p read-only", "-p contained", "-p ci"} {
		// Under the nested filter there are no Landlock rules, and only the mounts keep files out of sight.
		for _, flags := range []string{profile, profile + " --seccomp nested"} {
			for _, secret := range found(w.inside(secretSearch(start, "/"), strings.Fields(flags)...)) {
				if secret != own {
					t.Errorf("cordon %s shows the secret in %s", flags, paths[secret])
				}
			}
		}
	}
}
