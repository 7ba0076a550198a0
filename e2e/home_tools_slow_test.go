//go:build e2e && slow

package e2e

import (
	"crypto/sha1"
	"fmt"
	"net/http"
	"path/filepath"
	"testing"
)

func init() {
	toolsInDocker = append(toolsInDocker, "Pnpm", "YarnClassic", "YarnBerry", "Bun", "Deno", "MiseShims", "Pip", "Uv", "Conda",
		"Go", "Cargo", "Bundler", "BundlerInTheProject")
}

func init() {
	ownPackages = "./..."
	toolPaths["pnpm-10"] = nil
	toolPaths["poetry"] = nil
	toolPaths["dotnet"] = []string{".dotnet"}
	toolPaths["gradle"] = []string{".sdkman/candidates/gradle/current/bin"}
	toolPaths["maven"] = []string{".sdkman/candidates/maven/current/bin"}
}

func TestToolHomeConda(t *testing.T) {
	conda := pythonTool("miniforge", fileSet{
		"~/.condarc":   "channels:\n  - http://me:{token}@{host}/corp\n",
		"packages.txt": "<<{name}\n>>",
	}, "conda create -y $OFFLINE -p ./.venv --file packages.txt; PYTHONPATH=.venv/share python -m unittest", "--offline")
	conda.publish, conda.readsHostsCache = (*packageRegistry).publishConda, true
	testPackageTool(t, conda)
}

func TestToolHomeGolangciLint(t *testing.T) {
	testCachingTool(t, cachingTool{
		pieces: []string{"go", "golangci-lint"},
		files: fileSet{
			"~/.config/go/telemetry/mode": "off",
			"go.mod":                      "module example.test/app\n\ngo 1.21\n",
			"a.go":                        "package app\n\nconst N = 1\n",
		},
		script: "golangci-lint run -v 2>&1",
		cold:   "with top 10 stages", warm: "analyzers took 0s with no stages",
		unlisted: true,
	})
}

func TestToolHomePoetry(t *testing.T) {
	// Its environments are in its cache, so the script removes the project's.
	poetry := pythonTool("poetry", fileSet{
		"~/.config/pypoetry/auth.toml": "[http-basic.corp]\nusername = \"me\"\npassword = \"{token}\"\n",
		"pyproject.toml": pythonProject + "[tool.poetry]\npackage-mode = false\n" +
			"[[tool.poetry.source]]\nname = \"corp\"\nurl = \"{url}/simple\"\n",
	}, `rm -rf ~/.cache/pypoetry/virtualenvs/app-*; test "$OFFLINE" || poetry lock
		poetry install; poetry run python -m unittest`, "yes")
	testPackageTool(t, poetry)
}

func TestToolHomeGo(t *testing.T) {
	testPackageTool(t, packageTool{
		pieces: []string{"go"}, publish: (*packageRegistry).publishGoModule, mirrored: true, anonymous: true,
		files: fileSet{
			"~/.config/go/env":            "GOPROXY={url}\nGOSUMDB=off\n",
			"~/.config/go/telemetry/mode": "off", // else go leaves a process behind that writes in the home
			"go.mod":                      "module example.test/app\n\ngo 1.21\n\n<<require example.test/{name} v1.0.0\n>>",
			"sum_test.go": "package app\n\nimport \"testing\"\n<<import \"example.test/{name}\"\n>>\n" +
				"func TestSum(t *testing.T) { t.Log(\"sum\", <<{name}.N| + >>) }\n",
		},
		script: "go mod tidy; go test -v -vet=off", outputs: "app", readsHostsCache: true,
	})
}

func TestToolHomePnpm10(t *testing.T) {
	testPackageTool(t, nodeTool("pnpm install $OFFLINE; pnpm test", "--offline", "node", "pnpm-10"))
}

func TestToolHomeBundlerInTheProject(t *testing.T) {
	bundler := bundlerTool()
	bundler.files[".bundle/config"] = "BUNDLE_PATH: \"vendor/bundle\"\n"
	// The login is for another source: Bundler's cache has the user name in its key.
	bundler.files["~/.bundle/config"] = "BUNDLE_GEMS__TEST: \"me:{token}\"\nBUNDLE_GLOBAL_GEM_CACHE: \"true\"\n"
	bundler.needsIndex, bundler.anonymous, bundler.readsHostsCache = true, true, false
	testPackageTool(t, bundler)
}

// publishJar adds a jar that holds its number as a resource. Debian's packages supply the plugins and JUnit.
func (r *packageRegistry) publishJar(name string, number int) {
	r.others = http.FileServer(http.Dir("/usr/share/maven-repo"))
	release := fmt.Sprintf("/corp/%s/1/%[1]s-1", name)
	r.addArchive(name, release+".jar", r.zip(fileSet{name + ".txt": fmt.Sprint(number)}))
	r.files[release+".pom"] = "<project><modelVersion>4.0.0</modelVersion>" + mavenName("corp", name, "1") + "</project>"
	for _, path := range []string{release + ".jar", release + ".pom"} {
		r.files[path+".sha1"] = fmt.Sprintf("%x", sha1.Sum([]byte(r.files[path])))
	}
}

func mavenName(group, artifact, version string) string {
	return fmt.Sprintf("<groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version>", group, artifact, version)
}

const javaSumTest = `public class SumTest {
	int number(String name) { return new java.util.Scanner(getClass().getResourceAsStream(name + ".txt")).nextInt(); }
	@org.junit.Test public void sum() { System.out.println("sum " + (<<number("{name}")| + >>)); }
}`

func TestToolHomeMaven(t *testing.T) {
	plugin := func(name string) string {
		// The versions with no jar are relocations to the one that Debian has.
		jars, _ := filepath.Glob("/usr/share/maven-repo/org/apache/maven/plugins/" + name + "/*/*.jar")
		if len(jars) == 0 {
			t.Fatalf("%s is not installed: run scripts/install-tools --all", name)
		}
		return "<plugin>" + mavenName("org.apache.maven.plugins", name, filepath.Base(filepath.Dir(jars[0]))) + "</plugin>"
	}
	testPackageTool(t, packageTool{
		pieces: []string{"maven"}, publish: (*packageRegistry).publishJar, mirrored: true, anonymous: true,
		files: fileSet{
			"~/.m2/settings.xml": `<settings>
				<mirrors><mirror><id>corp</id><mirrorOf>*</mirrorOf><url>{url}</url></mirror></mirrors>
				<servers><server><id>corp</id><username>me</username><password>{token}</password></server></servers>
				</settings>`,
			"pom.xml": "<project><modelVersion>4.0.0</modelVersion>" + mavenName("corp", "app", "1") +
				"<properties><maven.compiler.release>11</maven.compiler.release></properties><dependencies>" +
				"<dependency>" + mavenName("junit", "junit", "4.x") + "</dependency>" +
				"<<<dependency>" + mavenName("corp", "{name}", "1") + "</dependency> >></dependencies><build><plugins>" +
				plugin("maven-resources-plugin") + plugin("maven-compiler-plugin") + plugin("maven-surefire-plugin") +
				"</plugins></build></project>",
			"src/test/java/SumTest.java": javaSumTest,
		},
		script: "mvn -B -q --lax-checksums $OFFLINE test", offline: "--offline", outputs: "target",
	})
}

func TestToolHomeGradle(t *testing.T) {
	testPackageTool(t, packageTool{
		pieces: []string{"gradle"}, publish: (*packageRegistry).publishJar, anonymous: true,
		files: fileSet{
			"~/.gradle/gradle.properties": "corpPassword={token}\n",
			"settings.gradle":             "rootProject.name = 'app'\n",
			"build.gradle": `plugins { id 'java' }
				repositories { maven { url = '{url}'; allowInsecureProtocol = true } }
				dependencies { testImplementation 'junit:junit:4.x', <<'corp:{name}:1'|, >> }
				test { testLogging.showStandardStreams = true }`,
			"src/test/java/SumTest.java": javaSumTest,
		},
		script: "gradle --no-daemon $OFFLINE test", offline: "--offline", outputs: "build .gradle",
		// Even so it forks a daemon, which may still be ending when the command has ended.
		leavesDaemon: true,
	})
}

// publishNuGet adds a package that gives the build a source file.
func (r *packageRegistry) publishNuGet(name string, number int) {
	r.files["/index.json"] = fmt.Sprintf(
		`{"version": "3.0.0", "resources": [{"@id": "%s/flat/", "@type": "PackageBaseAddress/3.0.0"}]}`, r.URL)
	r.files["/flat/"+name+"/index.json"] = `{"versions": ["1.0.0"]}`
	r.addArchive(name, fmt.Sprintf("/flat/%s/1.0.0/%[1]s.1.0.0.nupkg", name), r.zip(fileSet{
		name + ".nuspec": "<package><metadata><id>" + name + "</id><version>1.0.0</version>" +
			"<authors>test</authors><description>test</description></metadata></package>",
		"build/" + name + ".targets": `<Project><ItemGroup><Compile Include="$(MSBuildThisFileDirectory)N.cs"/>` +
			"</ItemGroup></Project>",
		"build/N.cs": fmt.Sprintf("static class @%s { public const int N = %d; }\n", name, number),
	}))
}

func TestToolHomeDotnet(t *testing.T) {
	testPackageTool(t, packageTool{
		pieces: []string{"dotnet"}, publish: (*packageRegistry).publishNuGet, anonymous: true,
		prepare: func(w *toolWorld) { w.env = append(w.env, "DOTNET_ROOT="+w.path("~/.dotnet")) },
		files: fileSet{
			"~/.nuget/NuGet/NuGet.Config": `<configuration>
				<packageSources><clear/>
				<add key="corp" value="{url}/index.json" allowInsecureConnections="true"/></packageSources>
				<packageSourceCredentials><corp><add key="Username" value="me"/>
				<add key="ClearTextPassword" value="{token}"/></corp>
				</packageSourceCredentials></configuration>`,
			"app.csproj": `<Project Sdk="Microsoft.NET.Sdk">
				<PropertyGroup><OutputType>Exe</OutputType><TargetFramework>net10.0</TargetFramework></PropertyGroup>
				<ItemGroup><<<PackageReference Include="{name}" Version="1.0.0"/> >></ItemGroup></Project>`,
			"Program.cs": `System.Console.WriteLine("sum " + (<<{name}.N| + >>));`,
		},
		script: "dotnet build --disable-build-servers; dotnet run --no-build", outputs: "bin obj",
	})
}

func TestToolHomeYarnBerry(t *testing.T) {
	yarn := nodeTool("yarn install; yarn test", "", "node", "corepack")
	delete(yarn.files, "~/.npmrc")
	yarn.files["~/.yarnrc.yml"] = "npmRegistryServer: {url}\nnpmAuthToken: {token}\nnpmAlwaysAuth: true\n" +
		"unsafeHttpWhitelist:\n  - 127.0.0.1\n"
	yarn.outputs = ".yarn .pnp.*"
	testPackageTool(t, yarn)
}

func TestToolHomeDeno(t *testing.T) {
	testPackageTool(t, nodeTool("deno install; deno test --allow-read", "", "deno"))
}

func TestToolHomeMiseShims(t *testing.T) {
	npm := nodeTool(`test "$(node -v)" = "v$(mise current node)"; npm install $OFFLINE; npm test`, "--offline", "mise", "node")
	npm.prepare = func(w *toolWorld) {
		w.host(`cd; version=$(ls .nvm/versions/node); mkdir -p .local/share/mise/installs/node .config/mise
			mv .nvm/versions/node/$version .local/share/mise/installs/node/${version#v}; rm -r .nvm
			printf '[tools]\nnode = "%s"\n' ${version#v} >.config/mise/config.toml; mise reshim`)
		w.prependPath(w.path("~/.local/share/mise/shims"))
	}
	testPackageTool(t, npm)
}

func TestToolHomeComposer(t *testing.T) {
	testPackageTool(t, packageTool{
		publish: (*packageRegistry).publishComposer,
		files: fileSet{
			"~/.config/composer/auth.json": `{"bearer": {"{host}": "{token}"}}`,
			"composer.json": `{"require": {<<"corp/{name}": "1.0.0"|, >>}, "scripts": {"test": "@php test.php"},
				"repositories": [{"type": "composer", "url": "{url}"}, {"packagist.org": false}],
				"config": {"secure-http": false}}`,
			"test.php": `<?php require "vendor/autoload.php"; echo "sum ", <<{name}| + >>, "\n";`,
		},
		script: "composer ${OFFLINE:-update}; composer test", offline: "install", outputs: "vendor",
	})
}

// On the host, Bundler installs in rbenv's Ruby.
func TestToolHomeBundler(t *testing.T) {
	testPackageTool(t, bundlerTool())
}
