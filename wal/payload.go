package wal

import (
	"slices"

	"github.com/klauspost/compress/huff0"
	"github.com/klauspost/compress/s2"
)

const (
	// Below this, S2 finds too little to pay for its set-up.
	minCompressBytes = 256
	// Above this, one sector more or less hardly matters.
	maxHuffmanBytes = 4 * sectorBytes
)

// A packer turns records into payloads and back. It is for one goroutine.
type packer struct {
	huffman *huff0.Scratch
	buf     []byte
}

// pack appends data compressed, unless that would not make it smaller.
func (p *packer) pack(dst, data []byte) ([]byte, blockFlags) {
	if len(data) >= minCompressBytes {
		dst = slices.Grow(dst, s2.MaxEncodedLen(len(data)))
		if packed := s2.Encode(dst[len(dst):cap(dst)], data); len(packed) < len(data) {
			return dst[:len(dst)+len(packed)], flagS2
		}
	}
	return append(dst, data...), 0
}

// saveSector squeezes the S2 payload at group[start:] further if that may end the group a
// sector sooner. On logs, Huffman coding takes a fifth off what S2 leaves but doubles
// the time, so it pays only where a lone record would be padded to twice its size.
func (p *packer) saveSector(group []byte, start int) (_ []byte, saved bool) {
	payload, goal := group[start:], (len(group)-1)/sectorBytes*sectorBytes
	if len(payload) > maxHuffmanBytes || start+len(payload)*3/4 > goal {
		return group, false
	}
	if p.huffman == nil {
		p.huffman = &huff0.Scratch{Reuse: huff0.ReusePolicyNone}
	}
	coded, _, err := huff0.Compress4X(payload, p.huffman)
	if err != nil || start+2+len(coded) > goal { // Its errors say that coding would not help.
		return group, false
	}
	return append(le.AppendUint16(group[:start], uint16(len(payload))), coded...), true
}

// unpack returns the record in a buffer of its own.
func (p *packer) unpack(payload []byte, flags blockFlags) (record []byte, ok bool) {
	if flags&flagHuffman != 0 {
		if payload, ok = p.decodeHuffman(payload); !ok {
			return nil, false
		}
	}
	if flags&flagS2 == 0 {
		return slices.Clone(payload), true
	}
	if size, err := s2.DecodedLen(payload); err != nil || size > MaxRecordBytes {
		return nil, false
	}
	record, err := s2.Decode(nil, payload)
	return record, err == nil
}

func (p *packer) decodeHuffman(payload []byte) ([]byte, bool) {
	if len(payload) < 2 {
		return nil, false
	}
	table, coded, err := huff0.ReadTable(payload[2:], p.huffman)
	if err != nil {
		return nil, false
	}
	size := int(le.Uint16(payload))
	p.huffman, p.buf = table, slices.Grow(p.buf[:0], size)
	decoded, err := table.Decoder().Decompress4X(p.buf[:0:size], coded) // The capacity gives it the size.
	return decoded, err == nil
}
