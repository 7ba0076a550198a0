//go:build e2e

package e2e

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

const imageStore = "~/.local/state/cordon/images"

// tarEntry is a member of a layer. text is a file's contents, or where a link leads.
type tarEntry struct {
	kind       byte
	name, text string
	mode       int64
}

func tarFile(name, text string) tarEntry { return tarEntry{tar.TypeReg, name, text, 0o644} }
func tarDir(name string) tarEntry        { return tarEntry{tar.TypeDir, name, "", 0o755} }
func tarSymlink(name, to string) tarEntry {
	return tarEntry{tar.TypeSymlink, name, to, 0o777}
}
func tarHardLink(name, to string) tarEntry { return tarEntry{tar.TypeLink, name, to, 0o644} }

func (w *world) tar(entries ...tarEntry) []byte {
	w.t.Helper()
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, e := range entries {
		header := &tar.Header{Typeflag: e.kind, Name: e.name, Mode: e.mode, Linkname: e.text, Uid: 7}
		content := ""
		if e.kind == tar.TypeReg {
			header.Linkname, header.Size, content = "", int64(len(e.text)), e.text
		}
		w.must(archive.WriteHeader(header))
		_, err := io.WriteString(archive, content)
		w.must(err)
	}
	w.must(archive.Close())
	return out.Bytes()
}

// shellRoot is the least that runs a script: a static busybox, and more entries.
func (w *world) shellRoot(more ...tarEntry) []tarEntry {
	w.t.Helper()
	entries := []tarEntry{
		tarDir("usr/bin"), tarSymlink("bin", "usr/bin"), {tar.TypeReg, "bin/busybox", w.read("/bin/busybox"), 0o755},
	}
	for tool := range strings.FieldsSeq(
		"sh cat chmod chown chroot env find grep id ln ls mkdir mv rm sort stat touch wget") {
		entries = append(entries, tarSymlink("bin/"+tool, "busybox"))
	}
	return append(entries, more...)
}

// importRoot adds a shellRoot as the image name.
func (w *world) importRoot(name string, more ...tarEntry) {
	w.t.Helper()
	cmd := w.command("cordon", "image", "import", "-", name)
	cmd.Stdin = bytes.NewReader(w.tar(w.shellRoot(more...)...))
	w.start(cmd).wait().succeeds()
}

// layeredImage makes an image of this machine's kind, with the variable FROM_IMAGE.
func (w *world) layeredImage(layers ...[]tarEntry) v1.Image {
	w.t.Helper()
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Env: []string{"FROM_IMAGE=yes", "PATH=/opt/bin:/bin", "TMPDIR=/t", "malformed"}},
	})
	w.must(err)
	for _, entries := range layers {
		data := w.tar(entries...)
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
			return io.NopCloser(bytes.NewReader(data)), nil
		})
		w.must(err)
		image, err = mutate.AppendLayers(image, layer)
		w.must(err)
	}
	return image
}

// saveImages writes what docker save would, with the tags example.test/KEY.
func (w *world) saveImages(file string, byTag map[string]v1.Image) {
	w.t.Helper()
	all := map[name.Reference]v1.Image{}
	for text, image := range byTag {
		tag, err := name.NewTag("example.test/" + text)
		w.must(err)
		all[tag] = image
	}
	w.must(tarball.MultiRefWriteToFile(w.path(file), all))
}

// testRegistry is an OCI registry on loopback.
type testRegistry struct {
	w    *world
	host string
	// intercept, if set, may answer a request in the registry's place.
	intercept atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

func (w *world) newRegistry() *testRegistry {
	r := &testRegistry{w: w}
	served := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		if intercept := r.intercept.Load(); intercept == nil || !(*intercept)(reply, request) {
			served.ServeHTTP(reply, request)
		}
	}))
	w.t.Cleanup(server.Close)
	r.host = strings.TrimPrefix(server.URL, "http://")
	return r
}

func (r *testRegistry) answer(intercept func(http.ResponseWriter, *http.Request) bool) {
	r.intercept.Store(&intercept)
}

// push returns the reference, and the digest of the manifest or index.
func (r *testRegistry) push(tag string, image interface {
	remote.Taggable
	Digest() (v1.Hash, error)
},
) (reference, digest string) {
	r.w.t.Helper()
	parsed, err := name.ParseReference(r.host + "/" + tag)
	r.w.must(err, remote.Push(parsed, image))
	hash, err := image.Digest()
	r.w.must(err)
	return r.host + "/" + tag, hash.String()
}

type listedImage struct {
	Name, Digest, Source string
	Packages             []string
	Size                 int64
}

func (w *world) images() []listedImage {
	w.t.Helper()
	var list struct{ Images []listedImage }
	w.must(json.Unmarshal([]byte(w.cordon("image", "list", "--json").succeeds().stdout), &list))
	return list.Images
}

// hasNoImage requires that the store holds nothing, whole or half made.
func (w *world) hasNoImage() {
	w.t.Helper()
	w.host("find " + imageStore + " -mindepth 2").prints("")
}

// onImage runs a script on an image, and stops it at the first failure.
func (w *world) onImage(name, script string, flags ...string) outcome {
	w.t.Helper()
	return w.inside("set -e; "+script, append([]string{"--image", name}, flags...)...)
}

// debianRoot returns the tarball of scripts/debian-root.
func (w *world) debianRoot() string {
	w.t.Helper()
	const path = "/var/cache/cordon-dev/debian-root.tar"
	if _, err := os.Stat(path); err != nil {
		w.t.Fatalf("%v: run scripts/debian-root", err)
	}
	return path
}
