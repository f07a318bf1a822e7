package source

import (
	"archive/zip"
	"cmp"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/klauspost/compress/zstd"
)

const zipMagic = "PK\x03\x04"

// unzip reads the one kind of zip file that holds runs, Inspect's .eval. Its text is its header, then its samples.
func (f *File) unzip(input io.Reader, dir string) (*File, error) {
	packed := NewScratch(dir)
	defer packed.Close()
	if _, err := io.Copy(packed, io.LimitReader(input, MaxFile)); err != nil {
		return nil, fmt.Errorf("it cannot be read: %w", err)
	}
	archive, err := zip.NewReader(packed, packed.Size())
	if err != nil {
		return nil, fmt.Errorf("%w, and no whole zip file", ErrBinary)
	}
	archive.RegisterDecompressor(zstd.ZipMethodWinZip, zstd.ZipDecompressor(zstd.WithDecoderMaxWindow(maxZstdWindow)))
	latest := map[string]*zip.File{} // a member that is written again replaces the earlier one
	for _, member := range archive.File {
		latest[member.Name] = member
	}
	header := cmp.Or(latest["header.json"], latest["_journal/start.json"])
	if header == nil {
		return nil, fmt.Errorf("%w, and no log of Inspect's", ErrBinary)
	}
	members := []*zip.File{header}
	for _, member := range archive.File {
		if path.Dir(member.Name) == "samples" && strings.HasSuffix(member.Name, ".json") && latest[member.Name] == member {
			members = append(members, member)
		} else if path.Base(member.Name) == "sample.json" {
			f.Warn(0, "skipped %.100s: samples that are stored in chunks are not read", path.Dir(member.Name))
		}
	}
	for _, member := range members {
		if err := f.append(member); err != nil {
			f.Close()
			return nil, fmt.Errorf("its member %.100s cannot be read: %w", member.Name, err)
		}
	}
	f.data, f.size = f.scratch, f.scratch.Size()
	return f, nil
}

func (f *File) append(member *zip.File) error {
	text, err := member.Open()
	if err != nil {
		return err
	}
	defer text.Close()
	if _, err := io.Copy(f.scratch, io.LimitReader(io.MultiReader(text, strings.NewReader("\n")), MaxFile+1-f.scratch.Size())); err != nil {
		return err
	}
	if f.scratch.Size() > MaxFile {
		return fmt.Errorf("the log is over the limit of %d GiB", MaxFile>>30)
	}
	return f.ctx.Err()
}
