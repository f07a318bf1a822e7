package kernel

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// moduleRoots are where a root file system keeps a directory of modules for each release.
var moduleRoots = []string{"usr/lib/modules", "lib/modules"}

// moduleSet writes modules to an archive, each after those that it needs.
type moduleSet struct {
	dir     string
	files   map[string]string
	present map[string]bool // built in, or written already
	archive *archive
}

func writeModules(w io.Writer, kernelPath string, image []byte, names []string) error {
	version := release(image)
	dir, ok := findModules(kernelPath, version)
	if !ok {
		// Each virtio driver that is built in leaves its name in the image.
		for _, name := range names {
			if strings.HasPrefix(name, "virtio_") && !bytes.Contains(image, []byte(name)) {
				return fmt.Errorf("%s is not built in, and its modules are in neither /lib/modules/%s nor ../lib/modules/%[2]s", name, version)
			}
		}
		return nil
	}

	s := moduleSet{dir: dir, files: map[string]string{}, present: map[string]bool{}, archive: &archive{w: w}}
	if err := s.scan(); err != nil {
		return err
	}
	s.archive.add(ModuleDir, modeDir, nil)
	for _, name := range names {
		if err := s.add(name); err != nil {
			return err
		}
	}
	return s.archive.close()
}

// Check says whether an installed kernel has the named drivers, without
// unpacking it. One whose name does not tell its release is left to Prepare.
func Check(path string, names []string) error {
	_, version, _ := strings.Cut(filepath.Base(path), "-")
	dir, ok := findModules(path, version)
	if !ok {
		return nil
	}
	s := moduleSet{dir: dir, files: map[string]string{}, present: map[string]bool{}}
	if err := s.scan(); err != nil {
		return err
	}
	for _, name := range names {
		if !s.present[name] && s.files[name] == "" {
			return fmt.Errorf("the kernel %s has no %s", path, name)
		}
	}
	return nil
}

// findModules looks beside the kernel, as in an unpacked package, and then on the host.
func findModules(kernelPath, release string) (string, bool) {
	beside := filepath.Dir(kernelPath)
	candidates := []string{beside}
	for _, root := range []string{beside, filepath.Dir(beside), "/"} {
		for _, modules := range moduleRoots {
			candidates = append(candidates, filepath.Join(root, modules, release))
		}
	}
	for _, dir := range candidates {
		if _, err := os.Stat(filepath.Join(dir, "modules.builtin")); err == nil {
			return dir, true
		}
	}
	return "", false
}

// scan does without modules.dep, which a package lacks until it is installed.
func (s *moduleSet) scan() error {
	builtin, err := os.ReadFile(filepath.Join(s.dir, "modules.builtin"))
	if err != nil {
		return err
	}
	for file := range strings.FieldsSeq(string(builtin)) {
		name, _ := moduleName(file)
		s.present[name] = true
	}
	return fs.WalkDir(os.DirFS(s.dir), ".", func(file string, _ fs.DirEntry, err error) error {
		if name, ok := moduleName(file); ok {
			s.files[name] = filepath.Join(s.dir, file)
		}
		return err
	})
}

func (s *moduleSet) add(name string) error {
	name = strings.ReplaceAll(name, "-", "_")
	if s.present[name] {
		return nil
	}
	s.present[name] = true
	file, ok := s.files[name]
	if !ok {
		return fmt.Errorf("the module %s is neither built in nor under %s; choose another kernel with --kernel", name, s.dir)
	}
	module, needs, err := readModule(file)
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	if name == "ext4" && s.files["crc32c_generic"] != "" {
		needs = append(needs, "crc32c_generic") // asked for by an alias, at mount time
	}
	for _, need := range needs {
		if err := s.add(need); err != nil {
			return err
		}
	}
	s.archive.add(fmt.Sprintf("%s/%03d-%s.ko", ModuleDir, s.archive.count, name), modeFile, module)
	return nil
}

func readModule(file string) (module []byte, needs []string, err error) {
	if module, err = os.ReadFile(file); err != nil {
		return nil, nil, err
	}
	if module, err = decompress(module); err != nil {
		return nil, nil, err
	}
	f, err := elf.NewFile(bytes.NewReader(module))
	if err != nil {
		return nil, nil, err
	}
	var info []byte
	if section := f.Section(".modinfo"); section != nil {
		info, err = section.Data()
	}
	for field := range strings.SplitSeq(string(info), "\x00") {
		if list, ok := strings.CutPrefix(field, "depends="); ok && list != "" {
			needs = strings.Split(list, ",")
		}
	}
	return module, needs, err
}
