//! The same messages, read in place: their text is borrowed from the encoded bytes. prost copies each string, which
//! takes several times as long. `build.rs` makes them from the schema.
//!
//! Shared with the `mountwatch` binary, and free to change in any release.

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

/// Bytes that are not the message which they were taken for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Malformed {
    Framing,
    Type,
    Text,
}

impl std::fmt::Display for Malformed {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Framing => "it is not protobuf, or is cut short",
            Self::Type => "a protobuf field has another type than in the schema",
            Self::Text => "a protobuf field's text is not UTF-8",
        })
    }
}

impl std::error::Error for Malformed {}

impl From<prost::DecodeError> for Malformed {
    fn from(_: prost::DecodeError) -> Self {
        Self::Framing
    }
}

type Result<T = ()> = std::result::Result<T, Malformed>;

/// A message's bytes, from the value of one of its fields on.
struct Cursor<'a> {
    number: u32,
    wire_type: WireType,
    rest: &'a [u8],
}

impl<'a> Cursor<'a> {
    #[inline]
    fn for_each_field(bytes: &'a [u8], mut read: impl FnMut(&mut Self) -> Result) -> Result {
        let mut cursor = Self { number: 0, wire_type: WireType::Varint, rest: bytes };
        while !cursor.rest.is_empty() {
            (cursor.number, cursor.wire_type) = match cursor.short_varint() {
                Some(key @ 8..) => ((key >> 3).into(), WireType::try_from(u64::from(key & 7))?),
                Some(_) => return Err(Malformed::Framing),
                None => decode_key(&mut cursor.rest)?,
            };
            read(&mut cursor)?;
        }
        Ok(())
    }

    #[inline]
    fn varint(&mut self, wire_type: WireType) -> Result<u64> {
        if self.wire_type != wire_type {
            return Err(Malformed::Type);
        }
        self.short_varint().map_or_else(|| Ok(decode_varint(&mut self.rest)?), |value| Ok(value.into()))
    }

    /// Nearly all keys and lengths are one byte, for which a call to prost is slow.
    #[inline]
    fn short_varint(&mut self) -> Option<u8> {
        let (&byte, rest) = self.rest.split_first().filter(|(byte, _)| **byte < 0x80)?;
        self.rest = rest;
        Some(byte)
    }

    #[inline]
    fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.varint(WireType::LengthDelimited)?.try_into().unwrap_or(usize::MAX);
        self.rest.split_off(..length).ok_or(Malformed::Framing)
    }

    fn skip(&mut self) -> Result {
        Ok(skip_field(self.wire_type, self.number, &mut self.rest, DecodeContext::default())?)
    }
}

trait Field<'a> {
    fn merge(&mut self, cursor: &mut Cursor<'a>) -> Result;
}

macro_rules! scalars {
    ($($kind:ty = |$cursor:ident| $value:expr;)*) => {$(
        impl<'a> Field<'a> for $kind {
            #[inline]
            fn merge(&mut self, $cursor: &mut Cursor<'a>) -> Result {
                *self = $value;
                Ok(())
            }
        }
    )*};
}

scalars! {
    bool = |cursor| cursor.varint(WireType::Varint)? != 0;
    i32 = |cursor| cursor.varint(WireType::Varint)? as i32;
    i64 = |cursor| cursor.varint(WireType::Varint)? as i64;
    u32 = |cursor| cursor.varint(WireType::Varint)? as u32;
    u64 = |cursor| cursor.varint(WireType::Varint)?;
    &'a [u8] = |cursor| cursor.bytes()?;
    &'a str = |cursor| smoothutf8::from_utf8(cursor.bytes()?).ok_or(Malformed::Text)?;
    Empty = |cursor| Cursor::for_each_field(cursor.bytes()?, Cursor::skip).map(|()| Empty)?;
}

/// A message that has no fields.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Empty;

impl<'a, T: Field<'a> + Default> Field<'a> for Option<T> {
    #[inline]
    fn merge(&mut self, cursor: &mut Cursor<'a>) -> Result {
        self.get_or_insert_default().merge(cursor)
    }
}

impl<'a, T: Field<'a> + Default> Field<'a> for Vec<T> {
    #[inline]
    fn merge(&mut self, cursor: &mut Cursor<'a>) -> Result {
        self.push_mut(T::default()).merge(cursor)
    }
}

macro_rules! message {
    ($name:ident $($number:pat => $field:ident: $kind:ty,)*) => {
        #[derive(Clone, Debug, Default, PartialEq, Hash)]
        pub struct $name<'a> {
            $(pub $field: $kind,)*
        }

        impl<'a> $name<'a> {
            #[inline]
            pub fn decode(bytes: &'a [u8]) -> Result<Self> {
                let mut message = Self::default();
                message.merge_all(bytes)?;
                Ok(message)
            }

            #[allow(clippy::manual_range_patterns)]
            fn merge_all(&mut self, bytes: &'a [u8]) -> Result {
                Cursor::for_each_field(bytes, |cursor| match cursor.number {
                    $($number => self.$field.merge(cursor),)*
                    _ => cursor.skip(),
                })
            }
        }

        impl<'a> Field<'a> for $name<'a> {
            #[inline]
            fn merge(&mut self, cursor: &mut Cursor<'a>) -> Result {
                self.merge_all(cursor.bytes()?)
            }
        }
    };
}

macro_rules! oneof {
    ($name:ident $($number:pat => $variant:ident($kind:ty),)*) => {
        #[derive(Clone, Debug, PartialEq, Hash)]
        #[allow(clippy::large_enum_variant, reason = "a view exists to read a record without allocating")]
        pub enum $name<'a> {
            $($variant($kind),)*
        }

        impl<'a> Field<'a> for Option<$name<'a>> {
            #[inline]
            fn merge(&mut self, cursor: &mut Cursor<'a>) -> Result {
                loop {
                    match (cursor.number, &mut *self) {
                        $(
                            ($number, Some($name::$variant(value))) => return value.merge(cursor),
                            ($number, _) => *self = Some($name::$variant(Default::default())),
                        )*
                        _ => return cursor.skip(),
                    }
                }
            }
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/views.rs"));
