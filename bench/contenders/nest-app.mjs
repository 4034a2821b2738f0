import 'reflect-metadata';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';

export const QUIET = { logger: false, abortOnError: false };

/** What TypeScript would emit for a class with these `{ method, decorator, parameters?, types? }`. */
export function classWith(classDecorator, handlers) {
  class Handlers {}
  const { prototype } = Handlers;
  handlers.forEach(({ method, decorator, parameters = [], types = Array(method.length).fill(Object) }, index) => {
    const name = `handle${index}`;
    const descriptor = { value: method, writable: true, configurable: true };
    Object.defineProperty(prototype, name, descriptor);
    Reflect.defineMetadata('design:paramtypes', types, prototype, name);
    parameters.forEach((decorate, position) => decorate(prototype, name, position));
    decorator(prototype, name, descriptor);
  });
  classDecorator(Handlers);
  return Handlers;
}

export function moduleWith(metadata) {
  class AppModule {}
  Module(metadata)(AppModule);
  return AppModule;
}

export const startApp = (metadata) => NestFactory.createApplicationContext(moduleWith(metadata), QUIET);
