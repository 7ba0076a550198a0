//go:build e2e

package e2e

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"
)

// registryToken is the fake login that the tools' settings hold.
const registryToken = "fakeRegistryToken0123456789"

// registryPackages are the packages of each ecosystem, and the number that each gives a program.
var registryPackages = map[string]int{"first": 40, "second": 2}

// A fileSet has the text of files by their paths.
type fileSet map[string]string

// packageRegistry is a server on the suite's loopback that needs no login.
type packageRegistry struct {
	*httptest.Server
	w     *world
	files fileSet
	// archives has the package's name for each path that is a download, and not a part of an index.
	archives map[string]string
	// others serves the paths that are not in files.
	others http.Handler

	mu        sync.Mutex
	downloads []string
	sawToken  bool
}

// newPackageRegistry has publish add each package.
func newPackageRegistry(w *world, publish func(r *packageRegistry, name string, number int)) *packageRegistry {
	r := &packageRegistry{w: w, files: fileSet{}, archives: map[string]string{}, others: http.NotFoundHandler()}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Server = httptest.NewServer(r)
	w.t.Cleanup(r.Close)
	for _, name := range slices.Sorted(maps.Keys(registryPackages)) {
		publish(r, name, registryPackages[name])
	}
	return r
}

func (r *packageRegistry) ServeHTTP(out http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, password, _ := request.BasicAuth()
	if strings.Contains(fmt.Sprint(password, request.URL, request.Header), registryToken) {
		r.sawToken = true
	}
	path := request.URL.Path
	content, found := r.files[path]
	if !found {
		r.others.ServeHTTP(out, request)
		return
	}
	out.Header().Set("Cache-Control", "max-age=600")
	if name := r.archives[path]; name != "" {
		out.Header().Set("Cache-Control", "max-age=31536000, immutable")
		if request.Method == http.MethodGet {
			r.downloads = append(r.downloads, name)
		}
	}
	if strings.HasPrefix(content, "{") {
		out.Header().Set("Content-Type", "application/json")
	}
	out.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha1.Sum([]byte(content))))
	http.ServeContent(out, request, "", publishedAt, strings.NewReader(content))
}

// traffic returns the packages that were downloaded since the last call, and whether a request held the token.
func (r *packageRegistry) traffic() (downloads string, sawToken bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	slices.Sort(r.downloads)
	downloads, sawToken = strings.Join(slices.Compact(r.downloads), " "), r.sawToken
	r.downloads, r.sawToken = nil, false
	return downloads, sawToken
}

// addArchive returns the archive's URL.
func (r *packageRegistry) addArchive(name, path, content string) string {
	r.files[path], r.archives[path] = content, name
	return r.URL + path
}

// appendToList adds an item to the JSON list or object that ends the file at path, between head and tail.
func (r *packageRegistry) appendToList(path, head, item, tail string) {
	if items, found := strings.CutSuffix(r.files[path], tail); found {
		head = items + ","
	}
	r.files[path] = head + item + tail
}

// publishedAt is long ago, as some clients leave a new release alone.
var publishedAt = time.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC)

func (r *packageRegistry) zip(files fileSet) string {
	var buffer bytes.Buffer
	archive := zip.NewWriter(&buffer)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		file, err := archive.Create(name)
		r.w.must(err)
		_, err = file.Write([]byte(files[name]))
		r.w.must(err)
	}
	r.w.must(archive.Close())
	return buffer.String()
}

func (r *packageRegistry) tar(files fileSet) string {
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		r.w.must(archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(files[name])), ModTime: publishedAt}))
		_, err := archive.Write([]byte(files[name]))
		r.w.must(err)
	}
	r.w.must(archive.Close())
	return buffer.String()
}

func (r *packageRegistry) gzip(content string) string {
	var buffer bytes.Buffer
	compressor := gzip.NewWriter(&buffer)
	_, err := compressor.Write([]byte(content))
	r.w.must(err, compressor.Close())
	return buffer.String()
}

func (r *packageRegistry) publishNpm(name string, number int) {
	archive := r.gzip(r.tar(fileSet{
		"package/package.json": fmt.Sprintf(`{"name": %q, "version": "1.0.0", "main": "index.js"}`, name),
		"package/index.js":     fmt.Sprintf("module.exports = %d\n", number),
	}))
	url := r.addArchive(name, fmt.Sprintf("/%s/-/%[1]s-1.0.0.tgz", name), archive)
	digest := sha512.Sum512([]byte(archive))
	r.files["/"+name] = fmt.Sprintf(`{"name": %q, "dist-tags": {"latest": "1.0.0"}, "time": {"1.0.0": %q}, "versions":
		{"1.0.0": {"name": %[1]q, "version": "1.0.0", "dist": {"tarball": %[3]q, "shasum": "%x", "integrity": "sha512-%s"}}}}`,
		name, publishedAt.Format(time.RFC3339), url, sha1.Sum([]byte(archive)), base64.StdEncoding.EncodeToString(digest[:]))
}

func (r *packageRegistry) publishWheel(name string, number int) {
	info, file := name+"-1.0.0.dist-info/", name+"-1.0.0-py3-none-any.whl"
	metadata := "Metadata-Version: 2.1\nName: " + name + "\nVersion: 1.0.0\n"
	archive := r.zip(fileSet{
		name + ".py":      fmt.Sprintf("N = %d\n", number),
		info + "METADATA": metadata,
		info + "WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		info + "RECORD":   name + ".py,,\n" + info + "METADATA,,\n" + info + "WHEEL,,\n" + info + "RECORD,,\n",
	})
	url := r.addArchive(name, "/files/"+file, archive)
	r.files["/files/"+file+".metadata"] = metadata
	r.files["/simple/"+name+"/"] = fmt.Sprintf(
		`<!DOCTYPE html><html><body><a href="%s#sha256=%x" data-core-metadata="true">%s</a></body></html>`,
		url, sha256.Sum256([]byte(archive)), file)
}

func (r *packageRegistry) publishConda(name string, number int) {
	record := fmt.Sprintf(`"name": %q, "version": "1.0.0", "build": "0", "build_number": 0, "depends": [],
		"subdir": "noarch", "noarch": "generic"`, name)
	bzip2 := exec.Command("bzip2")
	bzip2.Stdin = strings.NewReader(r.tar(fileSet{
		"info/index.json":       "{" + record + "}",
		"info/files":            "share/" + name + ".py\n",
		"share/" + name + ".py": fmt.Sprintf("N = %d\n", number),
	}))
	archive, err := bzip2.Output()
	r.w.must(err)
	file := name + "-1.0.0-0.tar.bz2"
	r.addArchive(name, "/corp/noarch/"+file, string(archive))
	r.appendToList("/corp/noarch/repodata.json", `{"info": {"subdir": "noarch"}, "packages": {`,
		fmt.Sprintf(`%q: {%s, "size": %d, "sha256": "%x"}`, file, record, len(archive), sha256.Sum256(archive)), "}}")
}

func (r *packageRegistry) publishGoModule(name string, number int) {
	module := "example.test/" + name
	release, goMod := "/"+module+"/@v/v1.0.0", "module "+module+"\n"
	r.files[release+".info"], r.files[release+".mod"] = `{"Version": "v1.0.0"}`, goMod
	r.addArchive(name, release+".zip", r.zip(fileSet{
		module + "@v1.0.0/go.mod": goMod,
		module + "@v1.0.0/n.go":   fmt.Sprintf("package %s\n\nconst N = %d\n", name, number),
	}))
}

func (r *packageRegistry) publishCrate(name string, number int) {
	archive := r.gzip(r.tar(fileSet{
		name + "-1.0.0/Cargo.toml": fmt.Sprintf("[package]\nname = %q\nversion = \"1.0.0\"\nedition = \"2021\"\n", name),
		name + "-1.0.0/src/lib.rs": fmt.Sprintf("pub const N: i32 = %d;\n", number),
	}))
	r.addArchive(name, "/crates/"+name+"/1.0.0/download", archive)
	r.files["/config.json"] = fmt.Sprintf(`{"dl": "%s/crates"}`, r.URL)
	r.files["/"+name[:2]+"/"+name[2:4]+"/"+name] = fmt.Sprintf(
		`{"name": %q, "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`+"\n", name, sha256.Sum256([]byte(archive)))
}

func (r *packageRegistry) publishGem(name string, number int) {
	archive := r.tar(fileSet{
		"data.tar.gz": r.gzip(r.tar(fileSet{
			"lib/" + name + ".rb": fmt.Sprintf("%s = %d\n", strings.ToUpper(name), number),
			"bin/" + name:         "puts 'ran'\n",
		})),
		"metadata.gz": r.gzip("--- !ruby/object:Gem::Specification\nname: " + name +
			"\nversion: !ruby/object:Gem::Version\n  version: 1.0.0\nplatform: ruby\nauthors: [test]\nsummary: test\n" +
			"dependencies: []\nbindir: bin\nexecutables: [" + name + "]\nfiles: [lib/" + name + ".rb]\n" +
			"require_paths: [lib]\nspecification_version: 4\n"),
	})
	r.addArchive(name, "/gems/"+name+"-1.0.0.gem", archive)
	r.files["/info/"+name] = fmt.Sprintf("---\n1.0.0 |checksum:%x\n", sha256.Sum256([]byte(archive)))
	if r.files["/versions"] == "" {
		r.files["/versions"] = "---\n"
	}
	r.files["/versions"] += name + " 1.0.0 0\n"
}

func (r *packageRegistry) publishComposer(name string, number int) {
	url := r.addArchive(name, "/dist/"+name+".zip", r.zip(fileSet{
		name + "/n.php": fmt.Sprintf("<?php const %s = %d;\n", name, number),
	}))
	r.appendToList("/packages.json", `{"packages": {`, fmt.Sprintf(`"corp/%s": {"1.0.0": {"name": "corp/%[1]s",
		"version": "1.0.0", "dist": {"type": "zip", "url": %q}, "autoload": {"files": ["n.php"]}}}`, name, url), "}}")
}
