package main

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/store/images"
)

func (inv *invocation) importCommand(args []string) error {
	derived, _, _ := strings.Cut(filepath.Base(args[0]), ".tar")
	name, err := chooseName(args, strings.TrimSuffix(derived, ".tgz"))
	if err != nil {
		return err
	}
	file, source := os.Stdin, "standard input"
	if args[0] != "-" {
		if file, err = os.Open(args[0]); err != nil {
			return fault.WithFix(err, "name the archive first, and then the image: cordon image import FILE NAME")
		}
		defer func() { _ = file.Close() }()
		source, _ = filepath.Abs(args[0]) // it is only shown
	}
	err = inv.add(images.Image{Name: name, Source: source},
		func(draft *images.Draft, u *unpacker, image *images.Image) error {
			a, err := openArchive(file, draft, u)
			if err != nil {
				return err
			}
			defer func() { _ = a.file.Close() }()
			image.Digest, err = a.unpack(inv.tag, image)
			return err
		})
	if err != nil {
		return fault.WithFix(fmt.Errorf("cannot import %s: %w", source, err),
			cmp.Or(fault.Fix(err),
				"give a whole tar file: an OCI archive, the output of docker save, or a root; it may be compressed"))
	}
	return nil
}

// archive is a tar file whose members are read in place, and never written out by name.
type archive struct {
	*unpacker
	file    *os.File
	members map[string]member
}

const tarBlock = 512

type member struct {
	offset, size int64
	// link is where the contents are: docker save links a layer that it has twice.
	link string
}

// openArchive first copies what is compressed or a pipe, since it must seek.
func openArchive(file *os.File, draft *images.Draft, u *unpacker) (*archive, error) {
	plain, compressed, err := decompress(file)
	if err != nil {
		return nil, err
	}
	defer func() { _ = plain.Close() }()
	if info, err := file.Stat(); err != nil || compressed || !info.Mode().IsRegular() {
		if file, err = os.Create(draft.Path + "/archive"); err != nil {
			return nil, err
		}
		if _, err := io.Copy(file, u.limit(plain, new(int64))); err != nil {
			return nil, cmp.Or(err, file.Close())
		}
	}
	a := &archive{u, file, map[string]member{}}
	whole := a.whole()
	var end int64
	for reader, count := tar.NewReader(whole), int64(1); ; count++ {
		header, err := reader.Next()
		offset, _ := whole.Seek(0, io.SeekCurrent) // it asks no file
		// The reader takes a file that ends between two members for a whole one. That has a block of zeros more.
		if errors.Is(err, io.EOF) && count > 1 && offset >= end && offset < end+tarBlock {
			return nil, fault.New("it is cut short: the archive has no end", "fetch or make it again")
		} else if errors.Is(err, io.EOF) {
			return a, nil
		} else if err = cmp.Or(err, u.ctx.Err(), u.bounds.check(0, count)); err != nil {
			return nil, err
		}
		end = offset + header.Size
		switch name := path.Clean("/" + header.Name); {
		case len(name) > 256: // no format has such a member
		case header.Typeflag == tar.TypeSymlink:
			a.members[name] = member{link: path.Join(path.Dir(name), fmt.Sprintf("%.256s", header.Linkname))}
		case header.Typeflag == tar.TypeLink:
			a.members[name] = member{link: path.Clean(fmt.Sprintf("/%.256s", header.Linkname))}
		default:
			a.members[name] = member{offset: offset, size: header.Size}
		}
	}
}

func (a *archive) whole() *io.SectionReader { return io.NewSectionReader(a.file, 0, 1<<62) }

func (a *archive) has(name string) bool {
	_, ok := a.members[name]
	return ok
}

func (a *archive) blob(name, digest string) blob {
	return blob{digest, func() (io.ReadCloser, error) {
		m, ok := a.members[path.Clean("/"+name)]
		if m.link != "" {
			m, ok = a.members[m.link]
		}
		if !ok || m.link != "" {
			return nil, fmt.Errorf("the archive lacks %.200s", name)
		}
		return io.NopCloser(io.NewSectionReader(a.file, m.offset, m.size)), nil
	}}
}

func (a *archive) byDigest(d v1.Descriptor) blob {
	return a.blob("blobs/"+d.Digest.Algorithm+"/"+d.Digest.Hex, d.Digest.String())
}

// unpack returns the digest of the manifest, or else of the configuration, or else of the tar file.
func (a *archive) unpack(tag string, image *images.Image) (string, error) {
	isRoot := a.has("/etc") || a.has("/usr") || a.has("/bin")
	switch {
	case a.has("/manifest.json") && !isRoot: // newer Docker archives are OCI ones too
		return a.unpackDocker(tag, image)
	case a.has("/oci-layout") && a.has("/index.json"):
		return a.unpackOCI(tag, image)
	case len(a.members) == 0:
		return "", errors.New("it is empty")
	case tag != "":
		return "", fault.New("a root tarball has no tags", "leave --tag out")
	}
	digest, err := a.layer(a.whole(), "")
	if entries, _ := a.root.List(1); err == nil && len(entries) == 1 && entries[0].Name != "usr" {
		for _, usual := range []string{"etc", "usr"} {
			if _, err := a.root.Stat(entries[0].Name + "/" + usual); err == nil {
				return "", fault.New("the root is inside the folder "+entries[0].Name,
					"pack it from within: tar -C FOLDER -cf FILE .")
			}
		}
	}
	return digest, err
}

func (a *archive) unpackDocker(tag string, image *images.Image) (string, error) {
	var manifest tarball.Manifest
	if _, err := readJSON(a.unpacker, a.blob("manifest.json", ""), &manifest); err != nil {
		return "", fmt.Errorf("manifest.json: %w", err)
	}
	chosen, err := choose(manifest, tag, func(d tarball.Descriptor) []string { return d.RepoTags })
	if err != nil {
		return "", err
	}
	// The configuration is named by its digest, and gives those of the layers.
	named, _ := v1.NewHash("sha256:" + strings.TrimSuffix(strings.TrimPrefix(path.Base(chosen.Config), "sha256:"), ".json"))
	l := layered{config: a.blob(chosen.Config, "")}
	if named.Hex != "" {
		l.config.digest = named.String()
	}
	for _, name := range chosen.Layers {
		l.layers = append(l.layers, a.blob(name, ""))
	}
	return l.unpack(a.unpacker, image)
}

func (a *archive) unpackOCI(tag string, image *images.Image) (string, error) {
	const maxNesting = 4
	next := a.blob("index.json", "")
	for range maxNesting {
		var index v1.IndexManifest
		if _, err := readJSON(a.unpacker, next, &index); err != nil {
			return "", fmt.Errorf("the index: %w", err)
		}
		chosen, err := choose(slices.DeleteFunc(index.Manifests, func(d v1.Descriptor) bool {
			return d.Platform != nil && !d.Platform.Satisfies(v1.Platform{OS: "linux", Architecture: runtime.GOARCH})
		}), tag, func(d v1.Descriptor) []string {
			return []string{d.Annotations["org.opencontainers.image.ref.name"], d.Annotations["io.containerd.image.name"]}
		})
		if err != nil {
			return "", err
		}
		next, tag = a.byDigest(chosen), ""
		if chosen.MediaType.IsIndex() {
			continue
		}
		var manifest v1.Manifest
		digest, err := readJSON(a.unpacker, next, &manifest)
		if err != nil {
			return "", fmt.Errorf("the manifest: %w", err)
		}
		_, err = fromManifest(&manifest, a.byDigest).unpack(a.unpacker, image)
		return digest, err
	}
	return "", fmt.Errorf("its indexes are nested more than %d deep", maxNesting)
}

// choose picks the image that has tag. With no tag there must be no choice,
// other than among variants of one processor, of which the first is the plainest.
func choose[T any](all []T, tag string, tagsOf func(T) []string) (none T, err error) {
	var tags []string
	for _, one := range all {
		if tag != "" && slices.Contains(tagsOf(one), tag) {
			return one, nil
		}
		tags = append(tags, tagsOf(one)...)
	}
	tags = slices.DeleteFunc(tags, func(tag string) bool { return tag == "" })
	switch {
	case len(all) == 0:
		return none, errors.New("it holds no image for linux/" + runtime.GOARCH)
	case tag == "" && (len(all) == 1 || len(tags) == 0):
		return all[0], nil
	}
	return none, fault.New(fmt.Sprintf("it holds the tags %.400s", cmp.Or(strings.Join(tags, ", "), "of no image")),
		"choose one with --tag")
}
