import { Scram } from './scram.js';

// RFC 7677, section 3.
const NONCE = 'rOprNGfwEbeRWgbNEkqO';
const JOINT_NONCE = `${NONCE}%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0`;
const SERVER_FIRST = `r=${JOINT_NONCE},s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096`;
const SERVER_FINAL = Buffer.from('v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=');
const AUTH_FAILED = expect.objectContaining({ code: 'AUTH_FAILED' });

const begin = (password = 'pencil') => new Scram('user', password, NONCE);

describe('SCRAM-SHA-256', () => {
  it.each(['with the outcome', 'as a challenge'])("follows the RFC's example, with the signature %s", (how) => {
    const scram = begin();

    expect(scram.initialResponse.toString()).toBe(`n,,n=user,r=${NONCE}`);
    expect(scram.respond(Buffer.from(SERVER_FIRST)).toString()).toBe(
      `c=biws,r=${JOINT_NONCE},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=`,
    );
    if (how === 'as a challenge') expect(scram.respond(SERVER_FINAL)).toHaveLength(0);
    expect(() => scram.finish(how === 'as a challenge' ? undefined : SERVER_FINAL)).not.toThrow();
  });

  it('refuses a server that does not prove that it knows the password', () => {
    const [wrong, silent, hasty] = [begin('pen'), begin(), begin()];
    for (const scram of [wrong, silent]) scram.respond(Buffer.from(SERVER_FIRST));

    expect(() => wrong.finish(SERVER_FINAL)).toThrow(AUTH_FAILED);
    expect(() => silent.finish(undefined)).toThrow(AUTH_FAILED);
    expect(() => hasty.finish(undefined)).toThrow(AUTH_FAILED);
  });

  it.each([
    ['another nonce', SERVER_FIRST.replace('rOpr', 'xxxx')],
    ['too few iterations', SERVER_FIRST.replace('4096', '1')],
    ['iterations that would stall the process', SERVER_FIRST.replace('4096', '2000000000')],
    ['a mandatory extension', `m=x,${SERVER_FIRST}`],
  ])('refuses a challenge with %s', (_what, challenge) => {
    expect(() => begin().respond(Buffer.from(challenge))).toThrow(AUTH_FAILED);
  });

  it('escapes the user name', () => {
    expect(new Scram('a=b,c', '', 'n').initialResponse.toString()).toBe('n,,n=a=3Db=2Cc,r=n');
  });
});
