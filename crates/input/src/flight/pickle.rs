//! Python's pickle format, as data. Opcodes that import or call anything are refused.
//!
//! A value that is used again is shared and not copied, and reading has a budget, so a small file
//! cannot grow into a large one. Nothing here recurses: the depth is that of the type that is asked for.

use std::cell::Cell;

use serde::{
    Deserializer,
    de::{
        Error as _, IntoDeserializer, Visitor,
        value::{Error, MapDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};

const MAX_VALUES: usize = 1 << 25;
/// A value takes at least a byte of the file, so only sharing can lead to more visits than that.
const VISITS_PER_BYTE: usize = 4;
const SPARE_VISITS: usize = 1 << 20;
/// So much text costs as much as one more visit.
const TEXT_PER_VISIT: usize = 16;

const CUT: &str = "is cut short";
const DAMAGED: &str = "is damaged";

const MARK: u8 = b'(';
const EMPTY_TUPLE: u8 = b')';
const STOP: u8 = b'.';
const BINFLOAT: u8 = b'G';
const BININT: u8 = b'J';
const BININT1: u8 = b'K';
const BININT2: u8 = b'M';
const NONE: u8 = b'N';
const BINUNICODE: u8 = b'X';
const EMPTY_LIST: u8 = b']';
const APPEND: u8 = b'a';
const APPENDS: u8 = b'e';
const BINGET: u8 = b'h';
const LONG_BINGET: u8 = b'j';
const BINPUT: u8 = b'q';
const LONG_BINPUT: u8 = b'r';
const SETITEM: u8 = b's';
const TUPLE: u8 = b't';
const SETITEMS: u8 = b'u';
const EMPTY_DICT: u8 = b'}';
pub(super) const PROTO: u8 = 0x80;
const TUPLE1: u8 = 0x85;
const TUPLE3: u8 = 0x87;
const NEWTRUE: u8 = 0x88;
const NEWFALSE: u8 = 0x89;
const LONG1: u8 = 0x8a;
const SHORT_BINUNICODE: u8 = 0x8c;
const MEMOIZE: u8 = 0x94;
const FRAME: u8 = 0x95;

#[derive(Clone, Copy)]
enum Value {
    None,
    Bool(bool),
    Integer(i64),
    Float(f64),
    /// By its place in `texts`.
    Text(usize),
    /// A list or a tuple, by its place in `containers`.
    List(usize),
    /// The same, with keys and values in turn.
    Dict(usize),
}

pub(super) struct Pickle<'a> {
    texts: Vec<&'a str>,
    containers: Vec<Vec<Value>>,
    root: Value,
    visits_left: Cell<usize>,
}

struct Machine<'a> {
    rest: &'a [u8],
    stack: Vec<Value>,
    marks: Vec<usize>,
    memo: Vec<Value>,
    pickle: Pickle<'a>,
}

impl<'a> Pickle<'a> {
    /// The error is the rest of a sentence about the file.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, String> {
        let mut machine = Machine {
            rest: bytes,
            stack: Vec::new(),
            marks: Vec::new(),
            memo: Vec::new(),
            pickle: Self {
                texts: Vec::new(),
                containers: Vec::new(),
                root: Value::None,
                visits_left: Cell::new(SPARE_VISITS + VISITS_PER_BYTE * bytes.len()),
            },
        };
        for _ in 0..MAX_VALUES {
            let [opcode] = machine.take()?;
            if opcode == STOP {
                machine.pickle.root = machine.stack.pop().ok_or(DAMAGED)?;
                return Ok(machine.pickle);
            }
            machine.step(opcode)?;
        }
        Err(format!("has more than the limit of {MAX_VALUES} values"))
    }

    pub fn root(&self) -> Node<'a, '_> {
        Node {
            pickle: self,
            value: self.root,
        }
    }
}

impl<'a> Machine<'a> {
    fn take<const N: usize>(&mut self) -> Result<[u8; N], &'static str> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or(CUT)?;
        self.rest = rest;
        Ok(*bytes)
    }

    /// A length or a place, of one byte or of four.
    fn number(&mut self, is_short: bool) -> Result<usize, &'static str> {
        if is_short {
            return Ok(self.take::<1>()?[0].into());
        }
        Ok(u32::from_le_bytes(self.take()?) as usize)
    }

    fn counted_bytes(&mut self, is_short: bool) -> Result<&'a [u8], &'static str> {
        let length = self.number(is_short)?;
        self.rest.split_off(..length).ok_or(CUT)
    }

    fn step(&mut self, opcode: u8) -> Result<(), &'static str> {
        let value = match opcode {
            PROTO => return self.take::<1>().map(drop),
            FRAME => return self.take::<8>().map(drop),
            MARK => {
                self.marks.push(self.stack.len());
                return Ok(());
            }
            MEMOIZE => return self.remember(self.memo.len()),
            BINPUT | LONG_BINPUT => {
                let place = self.number(opcode == BINPUT)?;
                return self.remember(place);
            }
            APPEND => return self.add_to_container(self.last(1)?),
            SETITEM => return self.add_to_container(self.last(2)?),
            APPENDS | SETITEMS => {
                let mark = self.marks.pop().ok_or(DAMAGED)?;
                return self.add_to_container(mark);
            }
            BINGET | LONG_BINGET => {
                let place = self.number(opcode == BINGET)?;
                *self.memo.get(place).ok_or(DAMAGED)?
            }
            NONE => Value::None,
            NEWTRUE | NEWFALSE => Value::Bool(opcode == NEWTRUE),
            BININT1 => Value::Integer(self.take::<1>()?[0].into()),
            BININT2 => Value::Integer(u16::from_le_bytes(self.take()?).into()),
            BININT => Value::Integer(i32::from_le_bytes(self.take()?).into()),
            LONG1 => signed(self.counted_bytes(true)?),
            BINFLOAT => Value::Float(f64::from_be_bytes(self.take()?)),
            BINUNICODE | SHORT_BINUNICODE => {
                let bytes = self.counted_bytes(opcode == SHORT_BINUNICODE)?;
                // The names of threads and files need not be UTF-8.
                let text = str::from_utf8(bytes).unwrap_or("?");
                self.pickle.texts.push(text);
                Value::Text(self.pickle.texts.len() - 1)
            }
            EMPTY_DICT => Value::Dict(self.new_container(self.stack.len())?),
            EMPTY_LIST | EMPTY_TUPLE => Value::List(self.new_container(self.stack.len())?),
            TUPLE1..=TUPLE3 => {
                let start = self.last(usize::from(opcode - TUPLE1) + 1)?;
                Value::List(self.new_container(start)?)
            }
            TUPLE => {
                let mark = self.marks.pop().ok_or(DAMAGED)?;
                Value::List(self.new_container(mark)?)
            }
            _ => return Err("holds more than plain data, or is damaged"),
        };
        self.stack.push(value);
        Ok(())
    }

    /// Where the last `count` values of the stack begin.
    fn last(&self, count: usize) -> Result<usize, &'static str> {
        self.stack.len().checked_sub(count).ok_or(DAMAGED)
    }

    /// Writers number what they remember in order, from 0 or from 1.
    fn remember(&mut self, place: usize) -> Result<(), &'static str> {
        if place > self.memo.len() + 1 {
            return Err(DAMAGED);
        }
        if place >= self.memo.len() {
            self.memo.resize(place + 1, Value::None);
        }
        self.memo[place] = *self.stack.last().ok_or(DAMAGED)?;
        Ok(())
    }

    /// Of the values of the stack from `start` on.
    fn new_container(&mut self, start: usize) -> Result<usize, &'static str> {
        let items = self.stack.get(start..).ok_or(DAMAGED)?.to_vec();
        self.stack.truncate(start);
        self.pickle.containers.push(items);
        Ok(self.pickle.containers.len() - 1)
    }

    /// Moves the values of the stack from `start` on into the container below them.
    fn add_to_container(&mut self, start: usize) -> Result<(), &'static str> {
        let Some((&[.., Value::List(place) | Value::Dict(place)], items)) =
            self.stack.split_at_checked(start)
        else {
            return Err(DAMAGED);
        };
        self.pickle.containers[place].extend_from_slice(items);
        self.stack.truncate(start);
        Ok(())
    }
}

/// Little-endian, in two's complement. No field that is used needs more than 64 bits.
fn signed(bytes: &[u8]) -> Value {
    let is_negative = bytes.last().is_some_and(|last| *last >= 0x80);
    let mut whole = [if is_negative { 0xff } else { 0 }; 8];
    match whole.get_mut(..bytes.len()) {
        Some(start) => start.copy_from_slice(bytes),
        None => return Value::None,
    }
    Value::Integer(i64::from_le_bytes(whole))
}

/// One value of a pickle.
#[derive(Clone, Copy)]
pub(super) struct Node<'a, 'p> {
    pickle: &'p Pickle<'a>,
    value: Value,
}

impl<'a, 'p> Node<'a, 'p> {
    fn child(self, value: Value) -> Self {
        Self { value, ..self }
    }

    fn items(self) -> &'p [Value] {
        match self.value {
            Value::List(place) | Value::Dict(place) => &self.pickle.containers[place],
            _ => &[],
        }
    }

    pub fn item(self, place: usize) -> Option<Self> {
        Some(self.child(*self.items().get(place)?))
    }

    pub fn field(self, name: &str) -> Option<Self> {
        let (pairs, _) = self.items().as_chunks();
        let is_it = |key| matches!(key, Value::Text(place) if self.pickle.texts[place] == name);
        let [_, value] = pairs.iter().find(|[key, _]| is_it(*key))?;
        Some(self.child(*value))
    }

    fn spend(self, visits: usize) -> Result<(), Error> {
        let left = self.pickle.visits_left.get().checked_sub(visits);
        let left = left.ok_or_else(|| Error::custom("it expands beyond the limit"))?;
        self.pickle.visits_left.set(left);
        Ok(())
    }
}

impl<'a> Deserializer<'a> for Node<'a, '_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.spend(1 + self.items().len())?;
        match self.value {
            Value::None => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(value),
            Value::Integer(value) => visitor.visit_i64(value),
            Value::Float(value) => visitor.visit_f64(value),
            Value::Text(place) => {
                let text = self.pickle.texts[place];
                self.spend(text.len() / TEXT_PER_VISIT)?;
                visitor.visit_borrowed_str(text)
            }
            Value::List(_) => {
                let items = self.items().iter().map(|item| self.child(*item));
                visitor.visit_seq(SeqDeserializer::new(items))
            }
            Value::Dict(_) => {
                let (pairs, _) = self.items().as_chunks();
                let pairs = pairs
                    .iter()
                    .map(|[key, value]| (self.child(*key), self.child(*value)));
                visitor.visit_map(MapDeserializer::new(pairs))
            }
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::None => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    /// What is not asked for is not entered, however deep it is.
    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier
    }
}

impl<'a> IntoDeserializer<'a> for Node<'a, '_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
