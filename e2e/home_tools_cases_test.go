//go:build e2e

package e2e

import (
	"maps"
	"testing"
)

// nodeTool is a package manager that reads ~/.npmrc.
func nodeTool(script, offline string, pieces ...string) packageTool {
	return packageTool{
		pieces: pieces, publish: (*packageRegistry).publishNpm, mirrored: true,
		files: fileSet{
			"~/.npmrc": "registry={url}/\n//{host}/:_authToken={token}\nalways-auth=true\n",
			".npmrc":   "fetch-retries=0\n",
			"package.json": `{"name": "app", "license": "MIT", "scripts": {"test": "node sum.test.cjs"},
				"dependencies": {<<"{name}": "1.0.0"|, >>}}`,
			"sum.test.cjs": `console.log("sum " + (<<require("{name}")| + >>))`,
		},
		script: script, offline: offline, outputs: "node_modules",
	}
}

func TestToolHomeNpm(t *testing.T) {
	testPackageTool(t, nodeTool("npm install $OFFLINE; npm test", "--offline", "node"))
}

func TestToolHomePnpm(t *testing.T) {
	testPackageTool(t, nodeTool("pnpm install $OFFLINE; pnpm test", "--offline", "node", "npm-global"))
}

func TestToolHomeYarnClassic(t *testing.T) {
	testPackageTool(t, nodeTool("yarn install $OFFLINE; yarn test", "--offline", "node", "npm-global"))
}

func TestToolHomeBun(t *testing.T) {
	testPackageTool(t, nodeTool("bun install; bun test", "", "bun"))
}

// pythonTool has these files besides a test.
func pythonTool(piece string, files fileSet, script, offline string) packageTool {
	tool := packageTool{
		pieces: []string{piece}, publish: (*packageRegistry).publishWheel,
		files: fileSet{"test_sum.py": "import unittest, <<{name}|, >>\n\n" +
			"class Sum(unittest.TestCase):\n    def test(self):\n        print('sum', <<{name}.N| + >>)\n"},
		script: script, offline: offline, outputs: ".venv",
	}
	maps.Copy(tool.files, files)
	return tool
}

const pythonProject = "[project]\nname = \"app\"\nversion = \"1\"\nrequires-python = \">=3.9\"\n" +
	"dependencies = [<<\"{name}==1.0.0\"|, >>]\n"

func TestToolHomePip(t *testing.T) {
	// pip asks the index every time, so with no network it is given the wheel's URL.
	pip := pythonTool("miniforge", fileSet{
		"~/.config/pip/pip.conf": "[global]\nindex-url = http://me:{token}@{host}/simple\ntrusted-host = {host}\n",
		"requirements.txt":       "<<{name}==1.0.0\n>>",
		"urls.txt":               "<<{url}/files/{name}-1.0.0-py3-none-any.whl\n>>",
	}, `python -m venv --without-pip .venv; pip --python .venv/bin/python install -r ${OFFLINE:-requirements.txt}
		.venv/bin/python -m unittest`, "urls.txt")
	pip.mirrored = true
	testPackageTool(t, pip)
}

func TestToolHomeUv(t *testing.T) {
	uv := pythonTool("uv", fileSet{
		"~/.config/uv/uv.toml": "[[index]]\nurl = \"http://me:{token}@{host}/simple\"\ndefault = true\n",
		"pyproject.toml":       pythonProject,
	}, "uv sync $OFFLINE; uv run $OFFLINE python -m unittest", "--offline")
	uv.mirrored = true
	testPackageTool(t, uv)
}

func TestToolHomeCargo(t *testing.T) {
	testPackageTool(t, packageTool{
		pieces: []string{"rust"}, publish: (*packageRegistry).publishCrate, mirrored: true, anonymous: true,
		files: fileSet{
			"~/.cargo/config.toml": "[source.crates-io]\nreplace-with = \"corp\"\n" +
				"[registries.corp]\nindex = \"sparse+{url}/\"\ntoken = \"{token}\"\n",
			"Cargo.toml": "[package]\nname = \"app\"\nversion = \"1.0.0\"\nedition = \"2021\"\n" +
				"[dependencies]\n<<{name} = \"1\"\n>>",
			"src/main.rs": "fn main() {}\n#[test]\nfn sum() { println!(\"\\nsum {}\", <<{name}::N| + >>) }\n",
		},
		script: "cargo test $OFFLINE -- --nocapture", offline: "--offline", outputs: "target",
	})
}

func bundlerTool() packageTool {
	return packageTool{
		pieces: []string{"ruby"}, publish: (*packageRegistry).publishGem,
		files: fileSet{
			"~/.bundle/config": "BUNDLE_127__0__0__1: \"me:{token}\"\n",
			"Gemfile":          "source \"{url}\"\n<<gem \"{name}\"\n>>",
			"test.rb":          "<<require \"{name}\"\n>>puts \"sum #{<<Object.const_get(\"{name}\".upcase)| + >>}\"\n",
		},
		script: "bundle install; bundle exec ruby test.rb", outputs: "vendor", readsHostsCache: true,
	}
}

// A cachingTool needs no registry, and counts its own hits.
type cachingTool struct {
	pieces []string
	files  fileSet
	// script prints cold or warm.
	script, cold, warm string
	// edit makes the next run a cold one.
	edit string
	// unlisted says that cordon has no entry for its cache, which therefore starts empty.
	unlisted bool
}

func testCachingTool(t *testing.T, tool cachingTool) {
	t.Parallel()
	for name, usedOnHost := range map[string]bool{"from the host's cache": true, "from nothing": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newToolWorld(t, tool.pieces...)
			for path, text := range tool.files {
				w.write(path, text)
			}
			if usedOnHost {
				w.host(tool.script).shows(tool.cold).lacks(tool.warm)
			}
			unchanged := w.watchHome()
			script := "set -e; " + tool.script
			if usedOnHost && !tool.unlisted {
				w.inside(script).succeeds().shows(tool.warm)
				w.host(tool.edit)
			}
			w.inside(script).succeeds().shows(tool.cold).lacks(tool.warm)
			w.inside(script).succeeds().shows(tool.warm)
			unchanged()
		})
	}
}

func TestToolHomeCcache(t *testing.T) {
	testCachingTool(t, cachingTool{
		pieces: []string{"ccache"},
		files:  fileSet{"a.c": "int main(void) { return 0; }\n"},
		script: "ccache --zero-stats; ccache gcc -c a.c; gcc a.o; ./a.out; ccache --print-stats",
		cold:   "\ncache_miss\t1\n", warm: "\ndirect_cache_hit\t1\n",
		edit: "echo 'int more;' >>a.c",
	})
}
