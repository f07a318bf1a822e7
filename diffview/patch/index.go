package patch

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
)

// trackedPaths returns the paths that any of git's index files lists, or nil if none can be read.
func trackedPaths(indexes ...[]byte) (tracked map[string]bool) {
	for _, index := range indexes {
		for _, hashSize := range []int{sha1.Size, sha256.Size} { // the file does not say which it uses
			names, ok := parseIndex(index, hashSize)
			if !ok {
				continue
			}
			if tracked == nil {
				tracked = map[string]bool{}
			}
			for _, name := range names {
				tracked[name] = true
			}
			break
		}
	}
	return tracked
}

// parseIndex reads versions 2 to 4. An entry is stat data, a hash, flags that end with the name's length, and the name.
func parseIndex(index []byte, hashSize int) (names []string, ok bool) {
	const headerSize, statSize, extendedFlag, longName, maxNameBytes = 12, 40, 0x4000, 0xfff, 256 << 20
	if len(index) < headerSize || string(index[:4]) != "DIRC" {
		return nil, false
	}
	version, rest, name, total := binary.BigEndian.Uint32(index[4:]), index[headerSize:], "", 0
	for range binary.BigEndian.Uint32(index[8:]) {
		at := statSize + hashSize + 2
		if len(rest) < at+4 {
			return nil, false
		}
		flags := int(binary.BigEndian.Uint16(rest[at-2:]))
		if flags&extendedFlag != 0 {
			at += 2
		}
		kept := 0
		if version == 4 { // a name starts with all but so many bytes of the one before
			dropped := int(rest[at] & 0x7f)
			if rest[at] >= 0x80 {
				at++
				dropped = (dropped+1)<<7 | int(rest[at])
			}
			kept, at = len(name)-dropped, at+1
		}
		length := bytes.IndexByte(rest[at:], 0)
		total += kept + length
		if kept < 0 || length < 0 || min(kept+length, longName) != flags&longName || total > maxNameBytes {
			return nil, false
		}
		name = name[:kept] + string(rest[at:at+length])
		names, at = append(names, name), at+length+1
		if version < 4 {
			at = (at + 7) &^ 7
		}
		rest = rest[min(at, len(rest)):]
	}
	return names, true
}
