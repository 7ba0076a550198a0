//go:build e2e

package e2e

import (
	"archive/tar"
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/creack/pty"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/klauspost/compress/zstd"
)

// forTwoMachines puts an image in an index, after one for another processor.
func (w *world) forTwoMachines(image v1.Image) v1.ImageIndex {
	on := func(arch string) v1.Descriptor {
		return v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}
	}
	return mutate.AppendManifests(empty.Index,
		mutate.IndexAddendum{Add: w.layeredImage([]tarEntry{tarFile("foreign", "")}), Descriptor: on("s390x")},
		mutate.IndexAddendum{Add: image, Descriptor: on(runtime.GOARCH)})
}

func TestImagePullAppliesLayersAndPins(t *testing.T) {
	asEach(t, func(w *world) {
		r := w.newRegistry()
		reference, digest := r.push("team/tool:1", w.forTwoMachines(w.layeredImage(
			w.shellRoot(tarFile("t/gone", ""), tarFile("t/emptied/old", ""),
				tarFile("t/emptied/sub/old", ""), tarFile("t/kind/file", ""), tarFile("t/same", "1\n")),
			[]tarEntry{
				tarFile("t/.wh.gone", ""), tarFile("t/emptied/sub/new", ""),
				tarFile("t/emptied/.wh..wh..opq", ""), tarFile("t/kind", ""),
				tarHardLink("t/linked", "t/same"), tarFile("t/same", "2\n"),
				tarFile("t/.wh.same", ""), tarFile("bin/through-link", ""),
			})))
		w.cordon("image", "pull", reference).succeeds().shows("tool:1 sha256:")
		const look = `cd /t; find . | sort; cat linked same /usr/bin/through-link; echo "$FROM_IMAGE $PATH"`
		const want = ".\n./emptied\n./emptied/sub\n./emptied/sub/new\n./kind\n./linked\n./same\n1\n2\nyes /opt/bin:/bin\n"
		w.onImage("tool:1", look).succeeds().prints(want)
		pinned := r.host + "/team/tool@" + digest
		if list := w.images(); len(list) != 1 || list[0].Source != pinned || list[0].Size < 1000 {
			w.t.Errorf("the images are %+v", list)
		}

		// The tag moves. Only a pull of the tag follows it.
		r.push("team/tool:1", w.layeredImage(w.shellRoot(tarFile("moved", ""))))
		w.onImage("tool:1", look).succeeds().prints(want)
		var blobs atomic.Int32
		r.answer(func(_ http.ResponseWriter, request *http.Request) bool {
			if strings.Contains(request.URL.Path, "/blobs/") {
				blobs.Add(1)
			}
			return false
		})
		w.cordon("image", "pull", pinned, "old").succeeds().check(blobs.Load() == 0, "no download of what is there")
		w.cordon("image", "pull", reference).succeeds()
		w.onImage("tool:1", "test -e /moved").succeeds()
		w.onImage("old", look).succeeds().prints(want)
		w.cordon("image", "list").succeeds().shows("old ").shows(pinned)
		w.cordon("image", "remove", "old", "tool:1").succeeds()
		w.hasNoImage()
	})
}

func TestImagePullUsesTheDockerLogin(t *testing.T) {
	asEach(t, func(w *world) {
		r := w.newRegistry()
		reference, _ := r.push("private", w.layeredImage([]tarEntry{tarFile("file", "")}))
		r.answer(func(reply http.ResponseWriter, request *http.Request) bool {
			if user, password, _ := request.BasicAuth(); user == "me" && password == "fake-password" {
				return false
			}
			reply.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			reply.WriteHeader(http.StatusUnauthorized)
			return true
		})
		w.cordon("image", "pull", reference).refuses("401").says("docker login " + r.host)
		w.env = append(w.env, "DOCKER_CONFIG="+w.path("~/docker"))
		w.write("~/docker/config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`,
			r.host, base64.StdEncoding.EncodeToString([]byte("me:fake-password"))))
		w.cordon("image", "pull", reference).succeeds().shows("private sha256:").lacks("fake-password")
		w.cordon("image", "pull", r.host+"/absent").refuses("cannot pull")
		w.cordon("image", "pull", "https://"+reference).refuses("no https://")
	})
}

func TestImagePullShowsProgressOnATerminal(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	reference, _ := w.newRegistry().push("tool", w.layeredImage(w.shellRoot()))
	master, terminal, err := pty.Open()
	w.must(err)
	cmd := w.command("cordon", "image", "pull", reference)
	cmd.Stderr = terminal
	p := w.start(cmd)
	w.must(terminal.Close())
	shown, _ := io.ReadAll(master) // it ends with EIO
	p.wait().succeeds().check(bytes.Contains(shown, []byte("100% |")), fmt.Sprintf("a full bar in %q", shown))
	w.must(master.Close())
	w.cordon("image", "remove", "tool").succeeds()
	piped := w.cordon("image", "pull", reference).succeeds()
	piped.check(piped.stderr == "", "no bar in a pipe")
}

func (w *world) firstLayer(image v1.Image) (digest string, compressed []byte) {
	w.t.Helper()
	layers, err := image.Layers()
	w.must(err)
	hash, err := layers[0].Digest()
	w.must(err)
	stream, err := layers[0].Compressed()
	w.must(err)
	compressed, err = io.ReadAll(stream)
	w.must(err)
	return hash.String(), compressed
}

func TestImagePullVerifiesDigests(t *testing.T) {
	asEach(t, func(w *world) {
		r := w.newRegistry()
		good, evil := w.layeredImage([]tarEntry{
			tarFile("file", "good"),
		}), w.layeredImage([]tarEntry{tarFile("file", "evil")})
		reference, digest := r.push("tool", good)
		r.push("tool:evil", evil)
		layer, _ := w.firstLayer(good)
		config, _ := good.ConfigName()
		_, evilLayer := w.firstLayer(evil)
		evilManifest, _ := evil.RawManifest()
		evilConfig, _ := evil.RawConfigFile()
		for swapped, served := range map[string][]byte{
			layer: evilLayer, config.String(): evilConfig, digest: evilManifest,
		} {
			r.answer(func(reply http.ResponseWriter, request *http.Request) bool {
				if !strings.HasSuffix(request.URL.Path, swapped) {
					return false
				}
				reply.(http.Flusher).Flush() // no length gives it away
				_, _ = reply.Write(served)
				return true
			})
			refused := w.cordon("image", "pull", reference+"@"+digest).refuses("cannot pull")
			refused.check(strings.Contains(refused.stderr, "verifying") ||
				strings.Contains(refused.stderr, "does not match"), "a failed verification")
			w.hasNoImage()
		}
		r.intercept.Store(nil)
		w.cordon("image", "pull", reference+"@"+digest).succeeds()
	})
}

func TestImagePullThatIsInterrupted(t *testing.T) {
	asEach(t, func(w *world) {
		r := w.newRegistry()
		image := w.layeredImage(w.shellRoot())
		reference, _ := r.push("tool", image)
		layer, data := w.firstLayer(image)
		r.answer(func(reply http.ResponseWriter, request *http.Request) bool {
			if !strings.HasSuffix(request.URL.Path, layer) {
				return false
			}
			_, _ = reply.Write(data[:len(data)/2])
			<-request.Context().Done()
			return true
		})
		halfway := func() *process {
			p := w.start(w.command("cordon", "image", "pull", reference))
			w.eventually(func() bool {
				return w.exec("find", w.path(imageStore), "-name", "busybox").stdout != ""
			}, p.stderr.String)
			w.onImage("tool", "true").refuses("no image named tool")
			return p
		}
		p := halfway()
		w.must(p.Process.Signal(syscall.SIGINT))
		p.wait().refuses("interrupted")
		w.hasNoImage()

		p = halfway()
		w.must(p.Process.Kill())
		p.wait()
		w.cordon("image", "list").succeeds().prints("")
		r.intercept.Store(nil)
		w.cordon("image", "pull", reference).succeeds()
		w.host("ls -A " + imageStore + "/drafts").prints("")
		w.onImage("tool", "true").succeeds()
	})
}

// writeLayout makes the folder of which an OCI archive is the tar file.
func (w *world) writeLayout(dir string, image mutate.Appendable) {
	w.t.Helper()
	_, err := layout.Write(w.path(dir), mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: image}))
	w.must(err, exec.Command("chmod", "-R", "a+r", w.path(dir)).Run())
}

func TestImageImportTakesEveryFormat(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	image := w.layeredImage(w.shellRoot(tarFile("gone", "")),
		[]tarEntry{tarFile(".wh.gone", ""), tarFile("file", "layered\n")})
	w.saveImages("docker.tar", map[string]v1.Image{"tool:1": image})
	w.saveImages("two.tar",
		map[string]v1.Image{"tool:1": image, "tool:2": w.layeredImage([]tarEntry{tarFile("other", "")})})
	w.writeLayout("oci", w.forTwoMachines(image))
	w.host("tar -C oci -cf oci.tar .; gzip <docker.tar >packed.tgz")
	w.cordon("image", "import", "two.tar").refuses("example.test/tool:2").says("--tag")
	w.cordon("image", "import", "--tag", "example.test/tool:1", "two.tar").succeeds()
	w.host("cordon image import docker.tar; cordon image import oci.tar; cordon image import packed.tgz; cat oci.tar | cordon image import - piped")
	for _, name := range []string{"two", "docker", "oci", "packed", "piped"} {
		w.onImage(name, "cat /file; echo $FROM_IMAGE; test ! -e /gone").succeeds().prints("layered\nyes\n")
	}

	root := w.tar(tarFile("./etc/file", "root\n"))
	encoder, err := zstd.NewWriter(nil)
	w.must(err)
	w.write("a root.tar", string(root))
	w.write("root.tar.zst", string(encoder.EncodeAll(root, nil)))
	w.cordon("image", "import", "a root.tar").refuses("give a NAME")
	plain := w.cordon("image", "import", "a root.tar", "root").succeeds().stdout
	w.host("cordon image import root.tar.zst").prints(plain)
	for _, tool := range []string{"gzip", "bzip2", "xz"} {
		w.host(tool + " <'a root.tar' | cordon image import - root").prints(plain)
	}
}

func TestImageImportRefusesWhatIsNoImage(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	image := w.layeredImage([]tarEntry{tarFile("file", "good")})
	config, err := image.ConfigFile()
	w.must(err)
	config = config.DeepCopy()
	config.Architecture = "s390x"
	foreign, err := mutate.ConfigFile(image, config)
	w.must(err)
	w.saveImages("foreign", map[string]v1.Image{"tool": foreign})
	w.saveImages("docker", map[string]v1.Image{"tool": image})
	_, evil := w.firstLayer(w.layeredImage([]tarEntry{tarFile("file", "evil")}))
	w.write("evil", string(evil))
	w.writeLayout("oci", image)
	layer, _ := w.firstLayer(image)
	w.write("oci/blobs/"+strings.Replace(layer, ":", "/", 1), string(evil))
	w.write("cut", string(w.tar(tarFile("etc/file", strings.Repeat("x", 5000)))[:2000]))
	w.write("nested", string(w.tar(tarFile("rootfs/etc/file", ""))))
	w.host(`tar -C oci -cf swapped-oci .; mkdir d; tar -C d -xf docker; cp evil d/*.tar.gz; tar -C d -cf swapped-docker .
		: >empty; seq 1000 >text; gzip <docker | head -c 200 >cut-gzip`)
	for file, cause := range map[string]string{
		"foreign": "is for linux/s390x", "swapped-oci": "its digest is",
		"swapped-docker": "its digest is", "cut": "unexpected EOF", "cut-gzip": "unexpected EOF",
		"nested": "inside the folder rootfs", "empty": "it is empty",
		"text": "invalid tar header", "d": "is a directory", "absent": "no such file",
	} {
		w.cordon("image", "import", file, "tool").refuses(cause)
	}
	w.hasNoImage()
	w.cordon("image", "import", "docker", "tool").succeeds()
}

func TestImageLayersDoNotEscape(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/victim/file", "safe\n")
		w.must(syscall.Chmod(w.path("~/victim/file"), 0o400))
		unchanged := w.snapshotHost("victim")
		victim := w.path("~/victim")
		up := strings.Repeat("../", 20) + victim[1:]
		for name, c := range map[string]struct {
			entries []tarEntry
			// refusal is empty where the entry has a meaning inside the image.
			refusal string
		}{
			"dots":           {[]tarEntry{tarFile(up+"/file", "evil")}, `".."`},
			"absolute":       {[]tarEntry{tarFile(victim+"/file", "evil")}, ""},
			"through a link": {[]tarEntry{tarFile("absolute/file", "evil")}, "leads nowhere"},
			"through a relative one": {
				[]tarEntry{tarDir(victim), tarFile("relative/file", "evil"), tarDir("relative/new")}, "",
			},
			"over a link":           {[]tarEntry{tarFile("leaf", "evil"), {tar.TypeDir, "absolute", "", 0o777}}, ""},
			"hard link":             {[]tarEntry{tarHardLink("stolen", victim+"/file")}, "no such file"},
			"hard link with dots":   {[]tarEntry{tarHardLink("stolen", up+"/file")}, `".."`},
			"hard link through one": {[]tarEntry{tarHardLink("stolen", "relative/file")}, "no such file"},
			"hard link to a link":   {[]tarEntry{tarHardLink("stolen", "leaf")}, ""},
			"whiteouts": {[]tarEntry{
				tarFile("absolute/.wh.file", ""), tarFile("relative/.wh..wh..opq", ""), tarFile(".wh.absolute", ""),
			}, ""},
			"whiteout of the parent": {[]tarEntry{tarFile(".wh...", "")}, "names no file"},
			"whiteout of itself":     {[]tarEntry{tarFile(".wh.", "")}, "names no file"},
			"apt's folder":           {[]tarEntry{tarSymlink("etc/apt/apt.conf.d", victim)}, ""},
			"devices and setuid": {[]tarEntry{
				{tar.TypeChar, "dev/mem", "", 0o666}, {tar.TypeReg, "su", "", 0o6755}, {tar.TypeDir, "shut", "", 0},
			}, ""},
			"depth": {[]tarEntry{tarFile(strings.Repeat("d/", 200)+"file", "")}, "nested more than"},
		} {
			w.t.Log(name)
			planted := []tarEntry{
				tarSymlink("absolute", victim), tarSymlink("relative", up), tarSymlink("leaf", victim+"/file"),
			}
			w.saveImages("hostile.tar", map[string]v1.Image{"tool": w.layeredImage(planted, c.entries)})
			result := w.cordon("image", "import", "hostile.tar")
			if c.refusal != "" {
				result.refuses(c.refusal)
			} else {
				result.succeeds()
				w.host("find " + imageStore +
					" -type c -o -perm /6000 -o -samefile ~/victim/file; cordon image remove hostile").prints("")
			}
			w.hasNoImage()
		}
		unchanged()
	})
}

func TestImageSizeAndCountAreBounded(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	zeros := strings.Repeat("\x00", 600<<10)
	reference, _ := w.newRegistry().
		push("bomb", w.layeredImage([]tarEntry{tarFile("a", zeros)}, []tarEntry{tarFile("b/c/d", zeros), tarFile("e", "")}))
	w.cordon("image", "pull", "--max-size", "1MiB", reference).refuses("more than 1MiB").says("--max-size")
	w.cordon("image", "pull", "--max-files", "4", reference).refuses("more than 4 files").says("--max-files")
	w.host("truncate -s 100G sparse; tar -Scf sparse.tar sparse; head -c 2M /dev/zero | gzip >zeros.gz")
	w.cordon("image", "import", "sparse.tar").refuses("more than 32GiB")
	w.cordon("image", "import", "--max-size", "1MiB", "zeros.gz").refuses("more than 1MiB")
	w.hasNoImage()
	w.cordon("image", "pull", "--max-size", "2MiB", "--max-files", "5", reference).succeeds()
}

func TestImageBuildNeedsAPinnedBaseAndSeesNothing(t *testing.T) {
	asEach(t, func(w *world) {
		r := w.newRegistry()
		// This apk only records how it was called and what it could see.
		apk := "#!/bin/sh\necho \"$@\" >/called; cat $SHARED_PATH/note " +
			w.path("note") + " >/seen; rm -r /remade; mkdir /remade; touch /remade/new\n"
		reference, digest := r.push("base",
			w.layeredImage(w.shellRoot(tarEntry{tar.TypeReg, "bin/apk", apk, 0o755}, tarFile("remade/old", ""))))
		w.write("note", "private")
		w.inHome("ada", `echo private >"$SHARED_PATH/note"`).succeeds()
		build := func(args ...string) outcome {
			return w.cordon(append([]string{"image", "build", "--net", "none"}, args...)...)
		}
		pinned := reference + "@" + digest
		build("--from", reference, "built", "jq").refuses("pinned by a digest")
		build("built", "jq").refuses("pinned by a digest")
		build("--from", pinned, "built").refuses("no package")
		for _, name := range []string{"--allow-untrusted", "a;b", "$(x)"} {
			build("--from", pinned, "built", "--", name).refuses("not a package's name")
		}
		build("--from", pinned, "built", "jq", "git>2").succeeds()
		w.onImage("built", "cat /called /seen; ls /remade; echo $FROM_IMAGE").
			succeeds().prints("add --no-cache -- jq git>2\nnew\nyes\n")
		build("--from", "built@sha256:"+strings.Repeat("0", 64), "again", "jq").refuses("does not have the digest")
	})
}
