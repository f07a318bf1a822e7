package toolchain

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const maxLinks = 40

// resolve follows an absolute path to its end, and also returns every symlink on the way.
func resolve(name string) (target string, links []string, err error) {
	target = "/"
	for rest := strings.Split(name, "/"); len(rest) > 0; {
		next := filepath.Join(target, rest[0])
		rest = rest[1:]
		info, err := os.Lstat(next)
		if err != nil {
			return "", nil, err
		}
		if info.Mode().Type() != fs.ModeSymlink {
			target = next
			continue
		}
		links = append(links, next)
		if len(links) > maxLinks {
			return "", nil, &fs.PathError{Op: "open", Path: name, Err: syscall.ELOOP}
		}
		destination, err := os.Readlink(next)
		if err != nil {
			return "", nil, err
		}
		if filepath.IsAbs(destination) {
			target = "/"
		}
		rest = append(strings.Split(destination, "/"), rest...)
	}
	return target, links, nil
}

// physical returns a path without its symlinks, or as it is if it leads nowhere.
func physical(name string) string {
	if target, err := filepath.EvalSymlinks(name); err == nil && filepath.IsAbs(name) {
		return target
	}
	return name
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

// within says whether a clean absolute path is dir or lies beneath it. Nothing is within "".
func within(name, dir string) bool {
	return name != "" && dir != "" && (name == dir || dir == "/" || strings.HasPrefix(name, dir+"/"))
}

// outermost sorts paths, and drops those that lie within another.
func outermost(names []string) (kept []string) {
	for _, name := range slices.Sorted(slices.Values(names)) {
		if !slices.ContainsFunc(kept, func(dir string) bool { return within(name, dir) }) {
			kept = append(kept, name)
		}
	}
	return kept
}

// findUp returns the nearest path with one of the names in dir or above it, or "".
func findUp(dir string, names ...string) string {
	for ; filepath.IsAbs(dir); dir = filepath.Dir(dir) {
		for _, name := range names {
			if exists(filepath.Join(dir, name)) {
				return filepath.Join(dir, name)
			}
		}
		if dir == "/" {
			break
		}
	}
	return ""
}
